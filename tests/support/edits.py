"""Changing one member of a JSON value, for tables of faults."""

DROP = object()


def put(path, new):
    """An edit in place. `path` has keys and indexes between spaces, and `*` for every one.

    `new` is a value, DROP, or a function of the old value. Where the path leads nowhere, nothing
    changes.
    """

    def edit(value, steps=None):
        step, *rest = steps or path.split()
        if not isinstance(value, dict | list):
            return
        present = list(value if isinstance(value, dict) else range(len(value)))
        named = int(step) if step.isdigit() else step
        for key in present if step == "*" else [named]:
            if key not in present and (rest or new is DROP or callable(new)):
                continue
            if rest:
                edit(value[key], rest)
            elif new is DROP:
                del value[key]
            else:
                value[key] = new(value[key]) if callable(new) else new

    return edit


def rename(path, name):
    *parents, old = path.split()
    return put(
        " ".join(parents), lambda value: {name if k == old else k: v for k, v in value.items()}
    )


def where(applies, edit):
    return lambda value: applies(value) and edit(value)
