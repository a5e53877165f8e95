"""python -m benchmarks.speed [section ...]"""

import argparse
import logging
import pkgutil

SECTIONS = {
    "window": ("Guard.check, pair window only", "pair_window:speed"),
    "memory": ("Memory, pair window only", "pair_window:memory"),
    "rules": ("Guard.check, all rules", "all_rules:speed"),
    "protect": ("A person's message through protect()", "protection:speed"),
    "redis": ("Decisions on Redis", "store:speed"),
    "outage": ("The longest wait when Redis fails", "store:outage"),
    "hooks": ("/hooks/check", "hooks:speed"),
    "dispatcher": ("The dispatcher, from message to reply", "dispatcher:speed"),
    "config": ("Loading a config", "config_loading:speed"),
    "replay": ("loopfuse replay", "replay:speed"),
    "startup": ("Start-up", "startup:speed"),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed")
    parser.add_argument("sections", nargs="*", metavar="section", help=f"any of: {' '.join(SECTIONS)}")
    chosen = parser.parse_args().sections or SECTIONS
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"no section {unknown.pop()!r}; there are: {' '.join(SECTIONS)}")
    logging.disable()
    for section in chosen:
        title, function = SECTIONS[section]
        print(title, flush=True)
        pkgutil.resolve_name(f"benchmarks.speed.{function}")()
