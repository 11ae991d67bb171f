"""What clients ask about the connection."""

from opsql.translators.sql import types as t
from opsql.translators.sql.plan import Constant
from opsql.translators.sql.signatures import Function, Site


def _version(_: Site) -> Constant:
    from importlib.metadata import version

    return Constant(version("opsql"), t.VARCHAR)


ROWS = (
    Function(
        "current_user() -> varchar",
        lambda site: Constant(site.build.user, t.VARCHAR),
        "The name of the token.",
    ),
    Function("version() -> varchar", _version, "The version of opsql."),
)
