import json
import subprocess

from tests.support import NODE, PI_MODULES, ROOT
from tierdown.config.places import locate
from tierdown.hosts.pi.host import install


def test_the_installed_typescript_fits_pis_own_types(workspace):
    install(locate(), project=True)
    (workspace / "node_modules").symlink_to(PI_MODULES)
    options = {
        **dict.fromkeys(("strict", "noEmit", "skipLibCheck", "noUnusedLocals", "allowImportingTsExtensions"), True),
        "target": "es2023",
        "lib": ["es2023"],
        "module": "preserve",
        "types": ["node"],
    }
    (workspace / "tsconfig.json").write_text(json.dumps({"compilerOptions": options, "include": [".pi/extensions"]}))
    done = subprocess.run([NODE, PI_MODULES / "typescript/bin/tsc", "--listFiles"], capture_output=True, text=True)
    assert done.returncode == 0, [line for line in done.stdout.splitlines() if not line.startswith("/")]
    package = ROOT / "src/tierdown"
    assert all(f"tierdown/{path.relative_to(package)}\n" in done.stdout for path in package.rglob("*.ts"))
