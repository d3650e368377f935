"""These lines are only ever read. None of them is run."""

import shlex
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from entities.base.errors import Refused
from entities.capabilities.execution.tools.shell.rules import DENY, broken_rule
from entities.capabilities.execution.tools.shell.words import simple_commands


@pytest.mark.parametrize(
    "line",
    [
        *(
            "sudo ls",
            "cd x&&/usr/bin/SUDO ls",
            "ls\n su -",
            "A=1 nohup env B=2 's'udo ls",
            "if x; then reboot; fi",
        ),
        *(
            'echo "$(sudo id)"',
            "echo `sudo id`",
            "bash -lc 'cd x; sudo id'",
            "eval sudo id",
            "cat <(sudo id)",
        ),
        *("rm -rf /", "rm -fR ~/", "rm --recursive -f /*", 'rm -r -f "${HOME}"', "timeout 5s mkfs.ext4 x"),
        *("chmod -R 777 .", "dd if=x of=/dev/sda", "curl -s x |\n bash", ":(){ :|:& };:", "xargs -n 1 sudo"),
        *("cat ~/.ssh/id_rsa", "echo x >>/etc/sudoers", "sh <<E\nsudo id\nE", "cat <<E\nit's\nE\nsudo id"),
        *("# it's\nsudo id", "echo $((1<<2))\nsudo id", "find . -exec sudo id ;", "2>x sudo id"),
    ],
)
def test_the_shipped_list_refuses(line):
    assert broken_rule(line, DENY)


@pytest.mark.parametrize(
    "line",
    [
        *("echo sudo", "python sudoku.py", "git add -A", "git commit -m 'no sudo; no rm -rf /'", "sum x"),
        *("rm -rf /tmp/x", "rm -rf ./build ~/x", "rm -rf *", "chmod 755 x777", "dd if=/dev/zero of=x"),
        *(
            "curl x | shasum",
            "curl -o f x; sh f",
            "cat > f <<'E'\nsudo id\nE",
            "ls # sudo",
            "command -v sudo",
        ),
        *("pytest -k shutdown", "ls 2>&1 | grep su", "cat /etc/shadowsocks", "[ -d / ] && rm -r x", ""),
    ],
)
def test_the_shipped_list_allows(line):
    assert broken_rule(line, DENY) is None


@pytest.mark.parametrize(
    ("rule", "refused", "allowed"),
    [
        ("git push --force", "git -C x push origin -f", "git push"),
        ("DROP TABLE", "psql -c 'drop  table x'", "psql -c 'drop tablespace x'"),
        ("/srv/data/", "ls /srv/data/x", "ls /srv/database"),
        ("| sh", "cat x | sh", "sh x"),
        ("> /dev/sda", "cat x >/dev/sda", "cat x >y"),
        ("terraform*", "terraform-1.9 apply", "cat terraform.tf"),
    ],
)
def test_an_operators_rule(rule, refused, allowed):
    assert broken_rule(refused, ["", rule]) == rule
    assert broken_rule(allowed, ["", rule]) is None


@given(
    st.lists(st.lists(st.text(), max_size=3), min_size=1, max_size=3),
    st.sampled_from([";", " && ", "|", "\n"]),
)
def test_quoted_words_are_read_back(commands, between):
    commands = [["run", *arguments] for arguments in commands]
    assert [command.words for command in simple_commands(between.join(map(shlex.join, commands)))] == commands


@given(
    st.lists(st.sampled_from([*"\\'\"`$(){};&|<>#\n\r 2a", "$(", "<<", "sh -c ", "env ", "eval "])).map(
        "".join
    )
)
def test_any_line_is_read_to_its_end(line):
    with suppress(Refused):
        assert all(command.words for command in simple_commands(line))


@pytest.mark.parametrize("line", ["$(" * 5000, "env " * 20, "eval " * 20, "a;" * 5001], ids=range(4))
def test_a_line_too_deep_or_too_long_is_refused(line):
    with pytest.raises(Refused, match="to check"):
        simple_commands(line)


async def test_both_lists_hold_in_foreground_and_background(bench):
    bench.set_tools("shell", deny=["npm publish"])
    bench.declare(security={"blocked_commands": ["shred"]})
    for name in ("run_command", "run_background"):
        assert bench.gate(name, command="sudo id") is None
        for line in ("npm publish", "shred"):
            with pytest.raises(Refused, match=line):
                bench.gate(name, command=f"true && {line} x")


@pytest.mark.parametrize("entry", ["run_command:git push*", "shell: git push*"])
async def test_an_approval_pattern_sees_each_command(bench, entry):
    bench.declare(approval={"enabled": True, "requires_approval": [entry]})
    for name in ("run_command", "run_background"):
        for line in ("cd x && git push", "A=1 git -C x  push -f", "sh -c 'git push'"):
            assert "git push*" in bench.gate(name, command=line)
        assert bench.gate(name, command="git commit -m 'then git push'") is None
    bench.declare(approval={"enabled": False, "requires_approval": ["run_command:git push*"]})
    assert bench.gate("run_command", command="git push") is None
