"""The keys that name the conditions in an audit's results."""

Key = tuple[str, str, float | None]  # A condition, its region and its level. A mean over conditions has no level.

CLEAN_KEY: Key = ("clean", "", 0)
MEAN = "mean"
MEAN_KEY: Key = (MEAN, "", None)


def key_text(key: Key) -> str:
    """Return a condition as users write it, such as "word/eyes/0.3"."""
    condition, region, level = key
    has_level = level is not None and key != CLEAN_KEY and not is_combination(key)
    return "/".join(filter(None, [condition, region, f"{level:g}" if has_level else ""]))


def combined_key(parts: list[Key]) -> Key:
    """A combination has no region or level of its own, so its name holds those of its parts."""
    return parts[0] if len(parts) == 1 else ("+".join(key_text(part).replace("e+", "e") for part in parts), "", 0)


def is_combination(key: Key) -> bool:
    return "+" in key[0]


def parts_of(key: Key) -> list[Key]:
    """Return the conditions of a combination, or else the key itself."""
    if not is_combination(key):
        return [key]
    fields = (text.split("/") for text in key[0].split("+"))
    return [(kind, "".join(region), float(level)) for kind, *region, level in fields]
