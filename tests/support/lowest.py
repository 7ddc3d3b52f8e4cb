"""Print a pin for the lowest version that pyproject.toml allows of each package a user can get."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
# Spark and the table formats need a newer pyarrow than Parquet does.
for_users = [
    extras[name] for name in extras.keys() - {"test", "benchmarks", "delta", "iceberg", "spark"}
]

if __name__ == "__main__":
    for requirements in [project["dependencies"], *for_users]:
        for requirement in requirements:
            name, lowest = re.match(r"([^<>=]+)>=([^,;]+)", requirement).groups()
            print(f"{name}=={lowest}")
