/**
 * Makes a project with a package `calc` in `src` installable by pip. A build backend of its own keeps pip off the
 * network. Like most backends, it installs a .pth file.
 */
export const editableProject = (folder = ".") => ({
  [`${folder}/pyproject.toml`]: `[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n`,
  [`${folder}/backend.py`]: `import os, zipfile
def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    name, info = "calc-1-py3-none-any.whl", "calc-1.dist-info/"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        wheel.writestr("calc.pth", os.path.abspath("src"))
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: calc\\nVersion: 1\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(info + "entry_points.txt", "[console_scripts]\\ncheck = calc:check\\n")
        wheel.writestr(info + "RECORD", "")
    return name
`,
});
