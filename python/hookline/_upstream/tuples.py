"""JSON and YAML have no tuples, and upstream's classes tell one size from several by them."""

from typing import Any

# The options for which some class insists on a list of numbers. The others take a tuple, or either.
LISTS = frozenset(
    """base_momentum base_sizes class_weight dec_layer_number eigval eigvec flip_ratio img_ratios in_channels indices
    inference_channel dataset_channel inter_channels iou_thrs layers milestones num_prototypes num_views palette prob
    probs scales source_ratio step depths embed_dims num_heads image_size heatmap_size mid_channels
    out_indices""".split()  # noqa: SIM905
)
# Lists of other things that must be tuples.
TUPLES = frozenset({"meta_keys", "order", "num_channels", "branch_channels"})
# The classes that want a tuple for an option of LISTS.
TUPLES_OF = {"JPU": "in_channels", "SSDNeck": "in_channels"}


def with_tuples(value: Any, key: str = "", is_item: bool = False) -> Any:
    if isinstance(value, dict):
        own = TUPLES_OF.get(str(value.get("type")))
        return {name: with_tuples(member, "" if name == own else name) for name, member in value.items()}
    if not isinstance(value, list):
        return value
    items = [with_tuples(item, key, True) for item in value]
    are_numbers = bool(items) and all(type(item) in (int, float) for item in items)
    is_size = is_item and key == "scales"
    return tuple(items) if key in TUPLES or (are_numbers and (key not in LISTS or is_size)) else items
