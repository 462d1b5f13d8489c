"""The FTP server's process. `ftp.start` runs it.

Beside the usual login, it has some that imitate the listings of other servers.
"""

import sys
from pathlib import Path
from typing import Any

WITHOUT_MLSD = "vsftpd"
"""Has no MLSD, hides dot files from NLST, and cannot list or enter folders of certain names."""
WITH_PATHS = "iis"
"""Has neither MLSD nor `ls -l` lines, and NLST gives paths."""
TRUNCATING = "pure-ftpd"
"""Lists at most `MOST_NAMES` names, and says so with the code for success."""
MOST_NAMES = 10


def imitating(base: Any) -> Any:
    class Handler(base):
        closing_words = ""

        def pre_process_command(self, line: str, cmd: str, arg: str) -> None:
            imitates = self.username in (WITHOUT_MLSD, WITH_PATHS, TRUNCATING)
            if cmd == "MLSD" and self.username in (WITHOUT_MLSD, WITH_PATHS):
                self.respond("500 Unknown command.")
            elif cmd == "CWD" and imitates and arg.endswith("/forbidden"):
                self.respond("550 Failed to change directory.")
            elif cmd in ("MLSD", "NLST", "LIST") and imitates:
                self.send_listing(cmd, arg)
            else:
                super().pre_process_command(line, cmd, arg)

        def send_listing(self, cmd: str, options: str) -> None:
            folder = Path(self.fs.ftp2fs(self.fs.cwd))
            names = sorted((path.name for path in folder.iterdir()), reverse="r" in options)
            if folder.name == "unreadable":
                names, self.closing_words = [], "226 Transfer done (but failed to open directory)."
            if self.username == TRUNCATING and len(names) >= MOST_NAMES:
                names, self.closing_words = (
                    names[:MOST_NAMES],
                    f"226 Output truncated to {MOST_NAMES} matches",
                )
            if cmd == "MLSD":
                lines = self.fs.format_mlsx(str(folder), names, "elr", ["type", "size", "modify"])
            elif cmd == "NLST":
                start = "./" if self.username == WITH_PATHS else ""
                lines = (f"{start}{name}\r\n".encode() for name in names if name[0] != ".")
            elif self.username == WITH_PATHS:
                lines = (f"01-31-25  10:15AM  1 {name}\r\n".encode() for name in names)
            else:
                lines = self.fs.format_list(str(folder), names)
            self.push_dtp_data(b"".join(lines), cmd=cmd)

        def respond(self, resp: str, *args: Any, **options: Any) -> None:
            if resp.startswith("226") and self.closing_words:
                resp, self.closing_words = self.closing_words, ""
            super().respond(resp, *args, **options)

    return Handler


def main(host: str, port: str, user: str, password: str, root: str, certificate: str | None = None) -> None:
    from pyftpdlib import authorizers, handlers, servers

    handler = imitating(handlers.TLS_FTPHandler if certificate else handlers.FTPHandler)
    if certificate:
        handler.certfile = certificate
        handler.tls_control_required = handler.tls_data_required = True
    handler.authorizer = authorizers.DummyAuthorizer()
    for login in (user, WITHOUT_MLSD, WITH_PATHS, TRUNCATING):
        handler.authorizer.add_user(login, password, root, perm="elradfmwMT")
    handler.auth_failed_timeout = 0.001  # By default a wrong password is answered after three seconds.
    servers.FTPServer((host, int(port)), handler).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
