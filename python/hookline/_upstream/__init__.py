"""Runs the recipes of OpenMMLab and EasyCV with their own components, wherever the engine has none that would do.

`substitution` chooses those, and puts them into the config. A `Generation` builds them, and shows them to the engine.
Nothing here imports an upstream package before a recipe needs it.
"""
