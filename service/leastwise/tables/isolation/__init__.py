"""Binary files are read in a child process, whose time and memory are capped.

A damaged file can make a library loop, allocate whatever the file claims, or end the process, and
a thread can be stopped in none of those cases. `parent.py` asks and watches; `child.py` reads.
"""
