"""Replays of stored data: summed in any order and anywhere, and then played in time order."""
