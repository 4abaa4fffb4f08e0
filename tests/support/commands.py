"""Runs the `duologue` command in the test's process, on the test's database."""

import io
import json
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch


class CommandRunner:
    def __init__(self, directory):
        self.directory = directory

    def run(self, *arguments):
        from duologue.site.cli import main

        argv = ["duologue", *map(str, arguments)]
        stdout, stderr = io.StringIO(), io.StringIO()
        exit_code = 0
        with chdir(self.directory), patch.object(sys, "argv", argv), redirect_stdout(stdout), redirect_stderr(stderr):
            try:
                main()
            except SystemExit as error:
                exit_code = error.code or 0
        return CompletedProcess(argv, exit_code, stdout.getvalue(), stderr.getvalue())

    def json(self, *arguments, status=0):
        completed = self.run(*arguments, "--json")
        assert completed.returncode == status, completed.stderr
        return json.loads(completed.stdout)
