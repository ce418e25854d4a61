"""How much a server may send before mcpprobe stops reading."""

MESSAGE_BYTES = 16 * 2**20
JSON_DEPTH = 128
JSON_VALUES = 500_000  # parsed, `{},` takes over twenty times its three bytes
LIST_PAGES = 1_000
FRAMES_PER_EXCHANGE = 10_000
REVISION_BYTES = 64 * 2**20  # by `Frame.weight`
ANSWERS_PER_CONNECTION = 200
AUTHORIZATION_SERVERS = 5
HOST_SLOTS = 4  # the most requests that may await their headers from one host

# What is held of a message that broke a limit, and of a process's stderr.
SAMPLE_BYTES = 8 * 2**10

TOO_LARGE = "the limit of 16 MiB a message"
TOO_DEEP = "the limit of 128 levels of JSON"
TOO_MANY_VALUES = "the limit of 500,000 JSON values a message"
TOO_MANY_DIGITS = "the limit of 4,300 digits a number"
TOO_MANY_PAGES = "the limit of 1,000 pages a list"
TOO_MANY_FRAMES = "the limit of 10,000 messages a stream"
TOO_MUCH_TRAFFIC = "the limit of 64 MiB of memory for a revision's traffic"
