"""Write the dashboards' JSON: python -m dashboards.generate"""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from dashboards import class_mix, fleet, health


def generate() -> dict[Path, str]:
    """Each dashboard's file and its text."""
    texts = {}
    for module in (class_mix, fleet, health):
        dashboard = module.build().build()
        # The SDK leaves ids out, and Grafana's links to a panel need them.
        for number, panel in enumerate(dashboard.panels, start=1):
            panel.id_val = number
        # Its default would hide the link to the other dashboards in a menu.
        for link in dashboard.links:
            link.placement = None
        text = JSONEncoder(sort_keys=True, indent=2).encode(dashboard)
        texts[Path(__file__).with_name(f"{dashboard.uid}.json")] = text + "\n"
    return texts


if __name__ == "__main__":
    for path, text in generate().items():
        path.write_text(text)
