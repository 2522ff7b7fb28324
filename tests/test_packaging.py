from pathlib import Path

try:
    import tomllib
except ImportError:  # on Python 3.10, where pytest brings this
    import tomli as tomllib

ROOT = Path(__file__).parents[1]
NOT_SHIPPED = {"benchmarks", "build", "dist", "docs", "examples", "tests"}


def test_the_package_list_names_every_folder_of_source():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
    renamed = {folder: package for package, folder in settings["package-dir"].items()}
    tops = [top for top in ROOT.glob("[!.]*") if top.name not in NOT_SHIPPED and not (top / "pyvenv.cfg").exists()]
    folders = {file.parent.relative_to(ROOT).parts for top in tops for file in top.rglob("*.py")}
    packages = {".".join([renamed.get(top, f"litejit.{top}"), *rest]) for top, *rest in folders}
    assert sorted(settings["packages"]) == sorted({"litejit", *packages})
