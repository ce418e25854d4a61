"""Serves a fixture over stdio, without the cost of loading the command line."""

import sys

from mcpprobe.reference.fixtures import load
from mcpprobe.reference.stdio import serve_stdio

serve_stdio(load(sys.argv[1]))
