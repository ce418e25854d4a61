import os

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

# Tests talk to loopback and to nothing else, so no proxy may stand in between.
for _name in [name for name in os.environ if name.lower().endswith("_proxy")]:
    del os.environ[_name]
