"""A fork server that has imported the slow libraries, and no module of Tellwhy.

`fork_server.py --listen`, run in DIRECTORY, starts it. `fork_server.py DIRECTORY ARGUMENTS` then runs
`python ARGUMENTS` in a fork, with the client's working directory, environment and streams. The fork exits when the
client does.
"""

# ruff: noqa: PLC0415  # The client starts for every example, so it imports only what it needs.

import marshal
import os
import socket
import sys

SOCKET = "python.socket"
LIBRARIES = """
    click django.forms django.core.management.commands.migrate django.db.backends.sqlite3.base
    django.test markdown_it matplotlib.figure openai openpyxl pandas pydantic rich.progress scipy.stats
    sklearn.feature_extraction.text sklearn.model_selection sklearn.svm xlsxwriter yaml
"""


def run_fork_server():
    import gc
    import runpy
    import threading
    from importlib import import_module

    for name in LIBRARIES.split():
        import_module(name)
    gc.freeze()
    listener = socket.create_server(SOCKET, family=socket.AF_UNIX)
    while True:
        client, _ = listener.accept()
        if not (fork := os.fork()):
            break
        client.close()
        threading.Thread(target=os.waitpid, args=[fork, 0], daemon=True).start()

    message, streams, *_ = socket.recv_fds(client, 2**20, 3)
    arguments, directory, environment = marshal.loads(message)
    for descriptor, stream in enumerate(streams):
        os.dup2(stream, descriptor)
    os.chdir(directory)
    os.environ.clear()
    os.environ.update(environment)
    threading.Thread(target=lambda: client.recv(1) or os._exit(1), daemon=True).start()
    status = 0
    try:
        if arguments[0] == "-m":
            sys.argv = arguments[1:]
            runpy.run_module(sys.argv[0], run_name="__main__")
        else:
            sys.argv = arguments
            sys.path.insert(0, directory)
            runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as system_exit:
        status = int(bool(system_exit.code))
    except BaseException:
        sys.excepthook(*sys.exc_info())
        status = 1
    sys.stdout.flush()
    sys.stderr.flush()
    client.send(bytes([status]))
    os._exit(status)


def run_in_fork(path, *arguments):
    directory = os.getcwd()  # noqa: PTH109 (importing pathlib would slow every call)
    os.chdir(path)  # A socket's path can have only about 100 characters.
    with socket.socket(socket.AF_UNIX) as fork:
        fork.connect(SOCKET)
        socket.send_fds(fork, [marshal.dumps((list(arguments), directory, dict(os.environ)))], [0, 1, 2])
        sys.exit(fork.recv(1) != b"\0")


if __name__ == "__main__":
    run_fork_server() if sys.argv[1] == "--listen" else run_in_fork(*sys.argv[1:])
