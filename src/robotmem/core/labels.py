"""A text's category, tags and confidence: what a caller chose stays, and the rest is inferred."""

from collections.abc import Sequence
from dataclasses import replace

from robotmem.core import limits
from robotmem.core.annotation import annotate
from robotmem.core.documents import Document
from robotmem.core.inputs import Labels
from robotmem.core.records import Version

# What `Version.chosen` holds: these words, and each tag that was added to the inferred, marked.
_CATEGORY, _ALL_TAGS, _ADDED = "category", "tags", "+"
# It also says what a key's value has only taken over from the value before it.
_INHERITED = _OLD_CONTEXT, _OLD_TAGS = "inherited context", "inherited tags"
NO_LABELS = Labels.model_construct()


def labelled(content: str, context: Document, is_fact: bool, given: Labels = NO_LABELS) -> Version:
    """Only facts have a category inferred."""
    inferred = annotate(content, context)
    return Version(
        content,
        context,
        given.category or (inferred.category if is_fact else None),
        inferred.tags if given.tags is None else given.tags,
        inferred.confidence if given.confidence is None else given.confidence,
        (_CATEGORY,) * bool(given.category) + (_ALL_TAGS,) * (given.tags is not None),
    )


def revised(
    old: Version, content: str, context: Document | None, given: Labels, is_fact: bool
) -> Version:
    """`old` with another text. Its context and confidence stay unless others are given."""
    chosen = _chosen(old)
    kept = Labels.model_construct(
        category=given.category or (old.category if _CATEGORY in chosen else None),
        tags=old.tags if given.tags is None and _ALL_TAGS in chosen else given.tags,
        confidence=old.confidence if given.confidence is None else given.confidence,
    )
    new = labelled(content, old.context if context is None else context, is_fact, kept)
    added = _added_tags(old) if kept.tags is None else ()
    new = with_labels(new, Labels.model_construct(tags=added))
    new = replace(new, value=old.value, replaces=old.replaces)
    return _inheriting(new, _OLD_CONTEXT in chosen, _OLD_TAGS in chosen, context, given)


def next_value(old: Version, content: str, context: Document | None, given: Labels) -> Version:
    """`revised` for a key. It notes what it takes over, which a purge of `old` must also remove."""
    has_tags = _ALL_TAGS in _chosen(old) or bool(_added_tags(old))
    new = revised(old, content, context, given, is_fact=True)
    return _inheriting(new, bool(old.context), has_tags, context, given)


def without_inherited(version: Version, purged: Sequence[Version]) -> Version:
    """Without the context and the tags that it has only taken over from one of `purged`."""
    chosen = version.chosen or ()
    if _OLD_CONTEXT in chosen and any(version.context == each.context for each in purged):
        version = replace(version, context={})
    if _OLD_TAGS in chosen:
        theirs = {tag for each in purged for tag in each.tags}
        added = {_ADDED + tag for tag in theirs}
        tags = tuple(tag for tag in version.tags if tag not in theirs)
        version = replace(version, tags=tags, chosen=tuple(c for c in chosen if c not in added))
    return version


def _inheriting(
    new: Version, has_context: bool, has_tags: bool, context: Document | None, given: Labels
) -> Version:
    marks = (_OLD_CONTEXT,) * (has_context and context is None)
    marks += (_OLD_TAGS,) * (has_tags and given.tags is None)
    return replace(new, chosen=tuple(dict.fromkeys(_chosen(new) + marks)))


def with_labels(version: Version, given: Labels) -> Version:
    """For a lesson that is known already. Past the limit, the oldest tags give way."""
    if not (given.category or given.tags or given.confidence):
        return version
    chosen = _chosen(version)
    tags = tuple(dict.fromkeys(version.tags + (given.tags or ())))
    spare = [tag for tag in tags if tag not in (given.tags or ())]
    tags = tuple(tag for tag in tags if tag not in spare[: max(len(tags) - limits.TAGS, 0)])
    added = {*_added_tags(version), *(given.tags or ())}
    return replace(
        version,
        category=given.category or version.category,
        tags=tags,
        confidence=max(version.confidence, given.confidence or 0.0),
        chosen=(_CATEGORY,) * (bool(given.category) or _CATEGORY in chosen)
        + ((_ALL_TAGS,) if _ALL_TAGS in chosen else tuple(_ADDED + t for t in tags if t in added))
        + tuple(each for each in chosen if each in _INHERITED),
    )


def with_links(version: Version, replaces: Sequence[str]) -> Version:
    """Replacing these memories too."""
    return replace(version, replaces=tuple(dict.fromkeys([*version.replaces, *replaces])))


def with_those_of_a_twin(kept: Version, twin: Version) -> Version:
    """What a caller said about a twin is not dropped, nor is its protection."""
    chosen = _chosen(twin)
    takes_category = not kept.protected and (twin.protected or _CATEGORY in chosen)
    is_inferred = twin.confidence == annotate(twin.content, twin.context).confidence
    given = Labels.model_construct(
        category=twin.category if takes_category and twin.category != kept.category else None,
        tags=twin.tags if _ALL_TAGS in chosen else _added_tags(twin),
        confidence=None if is_inferred else twin.confidence,
    )
    joined = with_links(with_labels(kept, given), twin.replaces)
    if joined.tags == kept.tags or twin.value == kept.value:
        return joined
    return _inheriting(joined, False, True, None, NO_LABELS)


def _added_tags(version: Version) -> tuple[str, ...]:
    return tuple(each[1:] for each in _chosen(version) if each.startswith(_ADDED))


def _chosen(version: Version) -> tuple[str, ...]:
    """Format 1 did not note it. There, what protects or would not be inferred counts as chosen."""
    if version.chosen is not None:
        return version.chosen
    inferred = annotate(version.content, version.context)
    count = len(inferred.tags)
    added = tuple(_ADDED + tag for tag in version.tags[count:])
    tags = added if version.tags[:count] == inferred.tags else (_ALL_TAGS,)
    is_chosen = version.protected or version.category not in (None, inferred.category)
    return (_CATEGORY,) * is_chosen + tags
