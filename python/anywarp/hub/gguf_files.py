"""Which of a repository's GGUF files a tag such as Q4_K_M means."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import PurePosixPath

from ..errors import BadModelError, InvalidArgumentError

_FILE = re.compile(r"(?P<stem>.+?)(-\d{5}-of-(?P<count>\d{5}))?\.gguf")
_NOT_A_MODEL = re.compile(r"(^|[/._-])mmproj|(^|/)imatrix[^/]*$|\.imatrix$", re.IGNORECASE)
# A weight type ends most names. UD- marks a publisher's own mix, which may lie beside the usual one.
_TYPE = re.compile(r"(?<![a-z0-9])(UD-)?([IT]?Q\d|B?FP?(16|32)|(MX|NV)FP4)\w*$", re.IGNORECASE)


def _models(files: Collection[str]) -> dict[str, list[str]]:
    """The files that each model needs, by its path without part number and suffix."""
    counts = defaultdict(set)
    for file in filter(None, map(_FILE.fullmatch, files)):
        if not _NOT_A_MODEL.search(file["stem"]):
            counts[file["stem"]].add(int(file["count"] or 0))
    models = {}
    for stem in sorted(counts):
        count = min(counts[stem])  # some repositories have a model both whole and in parts
        models[stem] = [f"{stem}-{part + 1:05}-of-{count:05}.gguf" for part in range(count)] or [f"{stem}.gguf"]
    return models


def _type_of(stem: str) -> str:
    found = _TYPE.search(stem)
    return found[0].upper() if found else ""


def _name_of(stem: str) -> str:
    return re.sub(r"[^\w.-]", "-", stem, flags=re.ASCII)


def _matching(stems: Collection[str], tag: str) -> list[str]:
    """By the whole name, else by the type, else by any word of the name."""
    tag = tag.upper().removesuffix(".GGUF")
    word = re.compile(rf"(?<![A-Z0-9]){re.escape(tag)}(?!\w)")
    return (
        [stem for stem in stems if _name_of(stem).upper() == tag]
        or [stem for stem in stems if _type_of(stem) == tag]
        or [stem for stem in stems if word.search(stem.upper())]
    )


def by_tag(files: Collection[str]) -> dict[str, list[str]]:
    """The parts of each model, by the shortest tag that names it alone."""
    models = _models(files)
    return {
        _type_of(stem) if _type_of(stem) and _matching(models, _type_of(stem)) == [stem] else _name_of(stem): parts
        for stem, parts in models.items()
    }


def choices(repository: str, files: Collection[str]) -> str:
    """A sentence with a tag for each model. Empty if there is none."""
    tags = list(by_tag(files))
    example = "Q4_K_M" if "Q4_K_M" in tags else next(iter(tags), "")
    return f"Add one of these tags, as in {repository}:{example}: {', '.join(tags)}." if tags else ""


def mmproj_for(files: Collection[str], model: str) -> str | None:
    """The file of a vision tower that lies beside that model or one folder above, in 16 bits if there is a choice."""
    folders = PurePosixPath(model).parents[:2]
    towers = (path for path in map(PurePosixPath, files) if path.suffix == ".gguf" and "mmproj" in path.name.lower())
    near = sorted((folders.index(t.parent), "f16" not in t.name.lower(), str(t)) for t in towers if t.parent in folders)
    return near[0][-1] if near else None


def choose(repository: str, files: Collection[str], tag: str) -> list[str]:
    """The parts of the model that `tag` names, in order."""
    models = _models(files)
    if not models:
        raise InvalidArgumentError(
            f"{repository} has no GGUF files. Leave out :{tag}; --quantize can quantise a model as it loads."
        )
    stems = _matching(models, tag)
    if len(stems) != 1:
        problem = "several GGUF files" if stems else "no GGUF file"
        raise InvalidArgumentError(f"{repository} has {problem} for {tag}. {choices(repository, files)}")
    if missing := [part for part in models[stems[0]] if part not in files]:
        raise BadModelError(f"{repository} lacks {missing[0]}. Choose another tag, or another repository.")
    return models[stems[0]]


def is_named(file: str, tag: str) -> bool:
    """Whether the file, on its own, would be taken for `tag`."""
    return bool(_matching(_models([file]), tag))
