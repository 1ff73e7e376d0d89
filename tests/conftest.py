import sys

from hypothesis import HealthCheck, settings

# As in `nbjudge.cli.main`: jsonschema would spend a second on a grammar that notebooks never use.
sys.modules.setdefault("rfc3987_syntax", None)

# Seeded, so that a failure can be repeated, and untimed, since the machine may be busy.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
