"""Tests of the tools themselves: the user's steps, and calls with generated arguments."""
