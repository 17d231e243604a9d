"""Writes C++ that uses each declaration of the public headers as a user's program may, from clang's syntax tree.

Each use has a line of its own. Function templates need arguments that make sense, and are left to templates.inc.
"""

import json
import re

# What stands for T in the class templates that have no other parameter.
SAMPLES = {"OrderedMap": "Value", "Registry": "Hook"}
NAMED = ("CXXRecordDecl", "EnumDecl", "FunctionDecl", "TypeAliasDecl", "VarDecl")
TEMPLATES = ("ClassTemplateDecl", "FunctionTemplateDecl", "TypeAliasTemplateDecl")


def children(node, *kinds):
    return [child for child in node.get("inner", []) if child.get("kind") in kinds and not child.get("isImplicit")]


def type_of(node):
    return node["type"]["qualType"].replace(" &", "&")


def split_signature(function):
    """The result, and what follows the parameters."""
    signature = type_of(function)
    brackets = 0
    for position, character in enumerate(signature):
        brackets += (character == "<") - (character == ">")
        if character == "(" and brackets == 0:
            return signature[:position].strip(), signature.rpartition(")")[2]
    raise ValueError(signature)


def argument_lists(function):
    """With and without each argument that has a default."""
    parameters = children(function, "ParmVarDecl")
    required = sum("init" not in parameter for parameter in parameters)
    arguments = [f"arg<{type_of(parameter)}>()" for parameter in parameters]
    return [", ".join(arguments[:count]) for count in range(required, len(parameters) + 1)]


def calls(function, callee):
    result = split_signature(function)[0]
    uses = [f"{callee}({arguments})" for arguments in argument_lists(function)]
    # clang names a deduced type as it is spelled inside the standard library.
    return [f"{use};" if result in ("void", "auto", "iterator") else f"want<{result}>({use});" for use in uses]


def uses_of_name(node, name):
    """For what may stand in a namespace as well as in a class."""
    match node["kind"]:
        case "FunctionDecl":
            return calls(node, name)
        case "VarDecl":
            return [f"want<{type_of(node)}>({name});"]
        case "TypeAliasDecl":
            return [f"static_assert(std::is_same_v<{name}, {type_of(node)}>);"]
        case "EnumDecl":
            return [f"want<{name}>({name}::{value['name']});" for value in children(node, "EnumConstantDecl")]
    return []


def visible_members(record):
    access = "private" if record["tagUsed"] == "class" else "public"
    for member in record.get("inner", []):
        if member["kind"] == "AccessSpecDecl":
            access = member["access"]
        elif (
            access != "private"
            and "name" in member
            and not (member.get("isImplicit") or member.get("explicitlyDeleted"))
        ):
            yield member, access == "public"


def uses_of_whole(record, name):
    facts = record["definitionData"]
    uses = [
        f"want<{base['type']['qualType']}&>(arg<{name}&>());"
        for base in record.get("bases", [])
        if base["access"] == "public"
    ]
    # These may fail for the release itself, and are then left out.
    traits = ("default_constructible", "copy_constructible", "copy_assignable", "move_constructible")
    uses += [f"static_assert(std::is_{trait}_v<{name}>);" for trait in traits if not facts.get("isAbstract")]
    if facts.get("isAggregate") and (fields := children(record, "FieldDecl")) and "bases" not in record:
        values = {field["name"]: f"arg<{type_of(field)}>()" for field in fields}
        uses.append(f"want<{name}>({{{', '.join(values.values())}}});")
        uses.append(f"want<{name}>({{{', '.join(f'.{field} = {value}' for field, value in values.items())}}});")
    return uses


def user_of(record, name, sample=None):
    """A class that derives from the record, overrides what it may, and uses the rest. Then those of nested records."""
    user = "UserOf" + re.sub(r"\W", "", name)
    is_final = bool(children(record, "FinalAttr"))
    members, nested = [f"using T = {sample};"] if sample else [], []
    uses = uses_of_whole(record, name)
    for member, is_public in visible_members(record):
        kind, own = member["kind"], member["name"]
        if kind == "CXXConstructorDecl":
            for arguments in argument_lists(member):
                if not is_final:
                    members.append(f"explicit {user}(Tag<{len(members)}>) : {name}({arguments}) {{}}")
                if is_public and not record["definitionData"].get("isAbstract"):
                    uses.append(f"(void){name}({arguments});")
        elif kind in ("CXXMethodDecl", "CXXConversionDecl"):
            result, qualifiers = split_signature(member)
            holder = f"arg<{'const ' if 'const' in qualifiers else ''}{name if is_public else user}&>()."
            if is_public or not member.get("pure"):
                is_static = member.get("storageClass") == "static"
                uses += calls(
                    member, f"{name}::{own}" if is_static else holder + ("" if is_public else f"{name}::") + own
                )
            if (member.get("virtual") or children(member, "OverrideAttr")) and not (
                is_final or children(member, "FinalAttr")
            ):
                types = ", ".join(map(type_of, children(member, "ParmVarDecl")))
                members.append(f"{result} {own}({types}){qualifiers} override {{ std::abort(); }}")
        elif kind == "FieldDecl":
            uses.append(f"want<Ref<{type_of(member)}>>(arg<{name if is_public else user}&>().{own});")
        elif kind == "CXXRecordDecl" and member.get("completeDefinition") and is_public:
            nested += user_of(member, f"{name}::{own}")
        else:
            uses += uses_of_name(member, f"{name}::{own}")
    # A pure virtual function that is added later makes it abstract.
    uses.append(f"static_assert(!std::is_abstract_v<{user}>);")
    head = f"struct {user} {{" if is_final else f"struct {user} : {name} {{"
    return [head, *members, "[[gnu::used]] static void use() {", *uses, "}", "};", *nested]


def namespaces_in(dump):
    """clang writes one JSON object after another."""
    return [node for node in json.loads("[" + dump.replace("}\n{", "},\n{") + "]") if node["kind"] == "NamespaceDecl"]


def write_uses(dump, headers):
    """First each header is followed by its names, so that one cannot move to a header that is not included."""
    names = {}
    classes, uses = [], []
    for namespace in namespaces_in(dump):
        own = names.setdefault(namespace["loc"]["file"].rpartition("/include/")[2], [])
        for node in children(namespace, *NAMED, *TEMPLATES):
            name = node["name"]
            if node["kind"] == "CXXRecordDecl" and not node.get("completeDefinition"):
                continue
            own.append(f"hookline::{name}")
            if node["kind"] == "CXXRecordDecl":
                classes += user_of(node, name)
            elif name in SAMPLES:
                classes += user_of(children(node, "CXXRecordDecl")[0], f"{name}<{SAMPLES[name]}>", SAMPLES[name])
            else:
                uses += uses_of_name(node, name)
    lines = []
    for header in dict.fromkeys([*names, *headers]):
        lines.append(f"#include <{header}>")
        if names.get(header):
            lines.append(f"namespace names {{ using {', '.join(dict.fromkeys(names[header]))}; }}")
    return [*lines, "namespace user {", "using namespace hookline;", *classes, "void use() {", *uses, "}", "}"]
