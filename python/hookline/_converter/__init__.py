"""Runs a Python recipe of mmcv's, EasyCV's or mmengine's, and prints its values as JSON.

It needs the standard library only. The build embeds it in the library, which runs it with python3, and reads
the JSON and YAML bases for it.
"""
