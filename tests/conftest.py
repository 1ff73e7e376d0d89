from hypothesis import HealthCheck, settings

# Seeded, so that a failure can be repeated, and untimed, since the machine may be busy.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
