"""Short ways to make changes and to look at an index."""

from hookline.search.change import Change


def update(version, name=None, id="a", **fields):
    document = {"name": name or f"v{version}", **fields}
    return Change(id, version, document, False, "shop", f"update-{version}")


def delete(version, id="a"):
    return Change(id, version, None, True, "shop", f"delete-{version}")


def reasons(writer, *changes):
    """Write them as one batch."""
    return [outcome.reason for outcome in writer.write(changes)]


def one_by_one(writer, *changes):
    return [reasons(writer, change)[0] for change in changes]


def stored(writer, id="a"):
    return writer.reader.get([id]).get(id)


def name_of(writer, id="a"):
    found = stored(writer, id)
    return found and found.document["name"]


def before_next_write(writer, act):
    """Run `act` between the writer's next read and its write, as a racing worker would."""
    write = writer.engine.write

    def racing(*args, **kwargs):
        del writer.engine.write
        act()
        return write(*args, **kwargs)

    writer.engine.write = racing
