"""Template built-ins that translate annotators' pages. A translation is text, so it is always escaped."""

from collections.abc import Sequence
from typing import Any

from django.template import Library
from django.utils.html import conditional_escape, escape, format_html
from django.utils.safestring import mark_safe

from verbalizers.translation import fill_fields, join_list, translate

register = Library()
register.filter("translate", translate)


@register.simple_block_tag(name="gettext")
def render_message(content: str, **values: Any) -> str:
    """An untranslated `content` keeps its whitespace, which is part of a study's digest."""
    message = " ".join(content.split())
    text = translate(message)
    html = content if text == message else escape(text)
    return mark_safe(fill_fields(html, {name: conditional_escape(value) for name, value in values.items()}))


@register.filter("strong")
def render_strong(text: str) -> str:
    return format_html("<strong>{}</strong>", text)


@register.filter("class_name")
def render_class_name(name: str) -> str:
    return format_html("<strong><bdi>{}</bdi></strong>", name)


@register.filter("class_list")
def render_class_list(names: Sequence[str]) -> str:
    return mark_safe(join_list(escape(translate("{first}, {second}")), [render_class_name(name) for name in names]))


@register.filter("class_alternatives")
def render_class_alternatives(names: Sequence[str]) -> str:
    if len(names) == 1:
        return render_class_name(names[0])
    parts = [render_class_list(names[:-1]), render_class_name(names[-1])]
    return mark_safe(join_list(escape(translate("{first} or {second}")), parts))
