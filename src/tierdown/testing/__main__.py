"""The server as a process of its own, so that a benchmark does not count the server's CPU as the client's."""

import argparse
import contextlib
import pkgutil
import resource
import signal

from tierdown.testing import DEFAULT_TEXT, Reply, ScriptedServer


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m tierdown.testing",
        description="Serve a scripted model on loopback until interrupted. The first line printed is its URL.",
    )
    parser.add_argument("--port", type=int, default=0, help="by default, any free one")
    parser.add_argument("--models", metavar="FOLDER", help="write a models.json there that points at the server")
    parser.add_argument("--script", metavar="MODULE:NAME", help="a function from a Request to a Reply")
    parser.add_argument("--text", default=DEFAULT_TEXT, help="the answer, without --script")
    parser.add_argument("--deltas", type=int, default=Reply.deltas, help="how many pieces that answer comes in")
    args = parser.parse_args()
    fixed = Reply(args.text, deltas=args.deltas)
    try:
        script = pkgutil.resolve_name(args.script) if args.script else lambda _: fixed
    except (ImportError, AttributeError, ValueError) as error:
        parser.error(f"--script {args.script}: {error}")
    if not callable(script):
        parser.error(f"--script {args.script} is not a function")

    # A connection takes a descriptor, and the usual soft limit is 1,024 or less.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 10_240 if hard < 0 else hard), hard))
    endings = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, endings)  # before the thread starts, so that it inherits the mask
    try:
        with ScriptedServer(port=args.port, record=False) as server:
            server.script(script)
            if args.models:
                server.write_models(args.models)
            print(server.url, flush=True)
            signal.sigwait(endings)
    except (OSError, OverflowError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
