"""All that is known of old formats. `KIND_N.py` turns a tree of format N into one of N + 1.

A step works on plain trees and has its own constants, so it stays right as the code moves on.
"""
