"""Facts, config, rules, stores and the dispatcher. Knows no platform."""
