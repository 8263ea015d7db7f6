"""`boscli ext install` and `uninstall`, in real environments, with a folder of small wheels for an index."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

import bos
from support.commands import write

pytestmark = pytest.mark.xdist_group("install")

UV = shutil.which("uv", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
PYTHON = str(Path(sys.executable).resolve())
EXITS = "import os; os._exit(9)"
HANGS = "import time; time.sleep(600)"
BACKEND = """
    import shutil
    def build_wheel(folder, *args, **kwargs):
        return shutil.copy({wheel!r}, folder).rpartition("/")[2]
    build_editable = build_wheel
"""


def wheel(folder, name, version="1.0", *, requires=(), groups=("bos.exts",), code=EXITS, files=(), metadata=""):
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata += "".join(f"Requires-Dist: {each}\n" for each in requires)
    files = {
        f"{module}.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        f"{info}/entry_points.txt": "".join(f"[{group}]\n{name} = {module}\n" for group in groups),
        **dict(files),
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    path = Path(folder, f"{module}-{version}-py3-none-any.whl").absolute()
    with zipfile.ZipFile(path, "w") as archive:
        for inner, content in files.items():
            archive.writestr(inner, content)
    return path


def project(folder, name, version="1.0"):
    """A source folder whose build needs no download."""
    write(f"{folder}/pyproject.toml", '[build-system]\nrequires = []\nbuild-backend = "make"\nbackend-path = ["."]')
    write(f"{folder}/make.py", BACKEND.format(wheel=str(wheel(folder, name, version))))
    return folder


class Site:
    """The index, our wheel, and an environment of each kind, made on first use."""

    def __init__(self, root):
        self.root, self.made = root, {}
        self.index, libraries = root / "index", root / "libraries"
        for folder in self.index, libraries, root / "bin", root / "tmp with space":
            folder.mkdir()
        # BOS's real dependencies are borrowed from this Python, out of the installers' sight.
        for each in Path(sysconfig.get_path("purelib")).iterdir():
            if each.name not in ("pip", "bos") and each.suffix not in (".dist-info", ".pth"):
                (libraries / each.name).symlink_to(each)
        files = {
            f"bos/{path.relative_to(top)}": path.read_bytes()
            for top in bos.__path__
            for path in Path(top).rglob("*.py")
        }
        files["libraries.pth"] = str(libraries)
        files["bos_framework-0.1.dist-info/entry_points.txt"] = "[console_scripts]\nboscli = bos.cli:main\n"
        requires = ["base>=2", "heavy; extra == 'local'"]
        self.ours = wheel(
            root, "bos-framework", "0.1", requires=requires, files=files, metadata="Provides-Extra: local\n"
        )
        for name, version, requires in [
            ("base", "1.0", []),
            ("base", "2.0", []),
            ("heavy", "1.0", []),
            ("helper", "1.0", []),
            ("bait", "1.0", []),
            ("middle", "1.0", ["BOS_AI[all]>=1,<2", "boscli", "helper", "bait; python_version < '3'"]),
            ("bos-framework", "9.0", []),
        ]:
            wheel(self.index, name, version, requires=requires, groups=())
        for name in "bos-ai", "boscli", "bos":
            wheel(self.index, name, requires=["bait"], files={"bos/__init__.py": EXITS})
        wheel(self.index, "weather", "1.0", code=HANGS)
        wheel(self.index, "weather", "2.0", requires=["bos-framework"], groups=["bos.exts", "boscli.commands"])
        wheel(self.index, "legacy", "0.5")
        wheel(self.index, "legacy", "1.0", requires=["middle"])
        (root / "bin/uv").symlink_to(UV)
        self.variables = {
            "PATH": f"{root}/bin:/usr/bin:/bin",
            "HOME": str(root),
            "TMPDIR": str(root / "tmp with space"),
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(self.index),
            "UV_CONFIG_FILE": str(write(root / "uv.toml", f"no-index = true\nfind-links = ['{self.index}']")),
            "UV_TOOL_DIR": str(root / "tools"),
            "PIPX_HOME": str(root / "pipx"),
        }

    def run(self, *command, code=0, **variables):
        done = subprocess.run(command, env=self.variables | variables, capture_output=True, text=True, timeout=120)
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def __getitem__(self, kind):
        if kind not in self.made:
            self.made[kind] = Environment(self, self.make(kind))
        return self.made[kind]

    def make(self, kind):
        if kind == "uv-tool":
            self.run(UV, "tool", "install", "--python", PYTHON, self.ours)
            return self.root / "tools/bos-framework"
        if kind == "pipx":  # pipx itself is the only download
            home = self.root / "pipx-program"
            self.run(UV, "venv", "--python", PYTHON, home)
            subprocess.run([UV, "pip", "install", "--quiet", "--python", home, "pipx"], check=True)
            (self.root / "bin/pipx").symlink_to(home / "bin/pipx")
            self.run("pipx", "install", self.ours)
            return self.root / "pipx/venvs/bos-framework"
        prefix = self.root / kind
        self.run(
            *([UV, "venv", "--python", PYTHON] if kind == "uv" else [PYTHON, "-m", "venv", "--without-pip"]), prefix
        )
        pip = Path(sysconfig.get_path("stdlib")).glob("ensurepip/_bundled/pip-*.whl") if kind == "pip" else []
        self.run(UV, "pip", "install", "--python", prefix, self.ours, *pip)
        return prefix


class Environment:
    def __init__(self, site, prefix):
        self.site, self.prefix = site, prefix
        self.packages = next(prefix.glob("lib/*/site-packages"))

    def ext(self, *arguments, **options):
        before = self.ours()
        done = self.site.run(self.prefix / "bin/boscli", "ext", *arguments, **options)
        assert self.ours() == before
        assert not self.versions().keys() & {"bos", "bos_ai", "boscli", "bait"}
        return done

    def refuses(self, *arguments, code, **variables):
        before = self.versions()
        error = self.ext(*arguments, code=code, **variables).stderr
        assert self.versions() == before
        return error

    def ours(self):
        return (self.packages / "bos_framework-0.1.dist-info/RECORD").stat().st_mtime_ns

    def versions(self):
        return dict(each.stem.split("-") for each in self.packages.glob("*.dist-info"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    assert UV, "These tests need uv: install the `test` dependency group."
    return Site(tmp_path_factory.mktemp("install"))


@pytest.mark.parametrize("kind", ["pip", "uv", "uv-tool", "pipx"])
def test_a_plugin_is_installed_upgraded_and_removed_without_being_imported(site, kind):
    env = site[kind]
    write(".bos/config.toml", "not toml [")
    write("pip.py", EXITS)
    output = env.ext("install", "Weather==1.0").stdout
    assert output.startswith("Installed weather 1.0, which adds bos.exts.\n")
    assert "`boscli ext list`" in output
    assert "`boscli doctor`" in output
    done, weather = env.ext("install", "--upgrade", "weather", "--json"), {"name": "weather", "version": "2.0"}
    assert "weather 2.0, which adds bos.exts, boscli.commands." in done.stderr
    assert json.loads(done.stdout) == {"installed": [{**weather, "changed": True}], "extras": []}
    done = env.ext("uninstall", "WEATHER", "--json")
    assert (json.loads(done.stdout), "Uninstalled weather 2.0." in done.stderr) == ({"uninstalled": [weather]}, True)
    assert "weather" not in env.versions()


@pytest.mark.parametrize("kind", ["pip", "uv"])
def test_foreign_packages_are_left_out_at_any_depth(site, kind):
    env = site[kind]
    warnings = env.ext("install", "legacy").stderr
    assert "middle asks for bos-ai, which was left out" in warnings
    assert "middle asks for boscli, which was left out" in warnings
    assert env.versions().items() >= {"legacy": "1.0", "middle": "1.0", "helper": "1.0"}.items()
    # Now the way to bos-ai leads through a package that is already installed.
    assert "later asks for bos," in env.ext("install", wheel(".", "later", requires=["middle", "bos"]).name).stderr
    assert "legacy needs middle" in env.ext("uninstall", "middle", "later").stderr


@pytest.mark.parametrize("kind", ["pip", "uv"])
@pytest.mark.parametrize(
    ("requires", "reason"),
    [
        (["bos-ai", "heavy", "nowhere"], "nowhere"),
        (["bos-framework>=9"], "bos-framework"),
        (["base<2"], "base"),
        (["bos-framework @ {copy}"], "would replace BOS"),
    ],
)
def test_nothing_changes_when_a_plugin_does_not_fit(site, kind, requires, reason):
    copy = Path(project("copy", "bos-framework", "0.1")).absolute().as_uri()
    plugin = wheel(".", "misfit", requires=[each.format(copy=copy) for each in requires])
    error = site[kind].refuses("install", plugin, code=1)
    assert "nothing was changed" in error
    assert reason in error


def test_pip_takes_a_wheel_that_was_rebuilt_under_the_same_version(site):
    env = site["pip"]
    site.run(UV, "pip", "install", "--python", env.prefix, wheel(".", "draft"))
    env.ext("install", wheel(".", "draft", code="edited = True"))
    assert (env.packages / "draft.py").read_text() == "edited = True"


def test_a_plugin_may_not_break_an_earlier_one(site):
    env = site["uv"]
    env.ext("install", wheel(".", "picky", requires=["weather<2"]))
    assert "nothing was changed" in env.refuses("install", "weather>=2", code=1)
    env.ext("uninstall", "picky", "weather")


@pytest.mark.parametrize("kind", ["pip", "uv"])
def test_an_editable_folder_an_extra_and_a_package_that_adds_nothing(site, kind):
    env = site[kind]
    done = env.ext("install", "-e", project("my plugin", "mine"), "bos-framework[local]", "helper")
    assert "Installed the extra 'local'.\n" in done.stdout
    assert "Installed mine 1.0, which adds bos.exts.\n" in done.stdout
    assert done.stderr.count("adds nothing") == done.stderr.count("helper adds nothing") == 1
    assert "heavy" in env.versions()
    assert json.loads((env.packages / "mine-1.0.dist-info/direct_url.json").read_text())["dir_info"]["editable"]


def test_plugins_survive_uv_tool_upgrade(site):
    env = site["uv-tool"]
    env.ext("install", "legacy", wheel(".", "from-file"), wheel(".", "unwanted"), f"./{project('a', 'from-folder')}")
    env.ext("install", "bos-framework[local]", "-e", project("b", "linked"))
    env.ext("uninstall", "unwanted")
    before = env.versions()
    assert before.keys() >= {"legacy", "helper", "from_file", "from_folder", "linked", "heavy"}
    site.run(UV, "tool", "upgrade", "--reinstall", "bos-framework")
    assert env.versions() == before


def test_pipx_restores_only_what_is_safe(site):
    env = site["pipx"]
    env.ext("install", wheel(".", "turncoat", "1.0", requires=["weather<2"]), "weather")
    done = env.ext("install", wheel(".", "turncoat", "2.0", requires=["bos-ai"]))
    assert "`pipx reinstall` will drop turncoat" in done.stderr
    assert env.versions()["turncoat"] == "2.0"
    site.run("pipx", "reinstall", "bos-framework")
    assert env.versions() == {"bos_framework": "0.1", "base": "2.0", "weather": "1.0"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["install"], "Name a package"),
        (["install", "helper", "BOS_ai>=1"], "bos-ai is another project"),
        (["install", "bos-framework"], "never replaces BOS"),
        (["install", "bos-framework[locl]"], "Did you mean 'local'?"),
        (["install", "--", "--target=elsewhere"], "is not a requirement"),
        (["install", "weather --no-deps"], "is not a requirement"),
        (["install", "gone.whl"], "is not a requirement"),
        (["install", ""], "is not a requirement"),
        (["install", "-e", "--no-deps"], "is not a folder"),
        (["uninstall", "bos_framework"], "BOS needs bos-framework"),
        (["uninstall", "base"], "BOS needs base"),
        (["uninstall", "--", "-r"], "no installed package '-r'"),
    ],
)
def test_bad_requests_are_explained(site, arguments, message):
    assert message in site["uv"].refuses(*arguments, code=2)


def test_a_path_does_not_hide_what_it_holds(site):
    env = site["uv"]
    assert "another project" in env.refuses("install", next(site.index.glob("bos_ai*")), code=2)
    assert "another project" in env.refuses("install", "-e", project("a", "boscli"), code=2)
    assert "never replaces BOS" in env.refuses("install", f"./{project('b', 'bos-framework')}", code=2)


def test_uninstall_suggests_the_nearest_name_and_removes_nothing(site):
    env = site["uv"]
    env.ext("install", "weather")
    assert "Did you mean 'weather'?" in env.refuses("uninstall", "weather", "wether", code=2)


def test_an_environment_without_its_installer_gets_the_next_step(site):
    assert "-m ensurepip" in site["bare"].refuses("install", "weather", code=1)
    assert "uv manages this environment" in site["uv"].refuses("install", "weather", code=1, PATH="")
    assert "pipx manages this environment" in site["pipx"].refuses("uninstall", "weather", code=1, PATH="")


def test_a_system_python_and_a_throwaway_environment_are_left_alone(site):
    script = f"import site; site.addsitedir({str(site['bare'].packages)!r}); from bos.cli import main; main()"
    assert "not in a virtual environment" in site.run(PYTHON, "-c", script, "ext", "install", "weather", code=1).stderr
    uvx = [UV, "tool", "run", "--isolated", "--python", PYTHON, "--from", site.ours]
    assert "uv's cache" in site.run(*uvx, "boscli", "ext", "install", "weather", code=1).stderr
