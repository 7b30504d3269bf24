"""Template tags for menu tabs, copyable links and buttons."""

from typing import Any

from django import template
from django.conf import settings
from django.urls import reverse
from django.utils.html import format_html

from console.view_helpers import build_absolute_url
from corpus.tokenization.text_direction import detect_direction

register = template.Library()


@register.simple_tag(name="tab", takes_context=True)
def render_tab(
    context: template.Context, text: str, name: str, *arguments: Any, exact: bool = False, beneath: str = ""
) -> str:
    """A menu link, marked as current on its page and, unless `exact`, on subpaths that start with `beneath`."""
    url, current_path = reverse(name, args=arguments), context["request"].path
    current = current_path == url or (not exact and current_path.startswith(f"{url.rstrip('/')}/{beneath}"))
    return format_html('<a href="{}" aria-current="{}">{}</a>', url, "page" if current else "false", text)


@register.inclusion_tag("console/parts/link.html", name="link_to_copy", takes_context=True)
def render_copyable_link(context: template.Context, path: str) -> dict[str, str]:
    return {"url": build_absolute_url(context["request"], path)}


@register.inclusion_tag("console/parts/button.html", name="button", takes_context=True)
def render_button(context: template.Context, text: str, name: str, *arguments: Any, **options: Any) -> dict[str, Any]:
    """A form of one button. `style` is its CSS class and `confirm` a confirmation prompt. Other options are fields."""
    return {
        "csrf_token": context["csrf_token"],
        "text": text,
        "url": reverse(name, args=arguments),
        "style": options.pop("style", ""),
        "confirm": options.pop("confirm", ""),
        "fields": options,
    }


@register.simple_tag
def is_local() -> bool:
    return not settings.PUBLIC_URL


register.filter("direction", detect_direction)
