# For each shipped coding case, edits that solve it: [path, old, new].
a total is one short:
  - ["sums.py", "1, n)", "1, n + 1)"]
a misspelt name:
  - ["greeting.py", "nmae", "name"]
the wrong operator:
  - ["shapes.py", "return width + height", "return width * height"]
a missing return:
  - ["lists.py", "doubled =", "return"]
the mean of nothing:
  - ["stats.py", "len(numbers)", "len(numbers) if numbers else 0"]
a missing import:
  - ["triangle.py", "def ", "import math\n\n\ndef "]
a boundary:
  - ["ages.py", ">", ">="]
a new function:
  - ["parity.py", "== 0\n", "== 0\n\n\ndef is_odd(number):\n    return not is_even(number)\n"]
letter case:
  - ["vowels.py", "in text", "in text.lower()"]
the wrong order:
  - ["scores.py", "(scores)[", "(scores, reverse=True)["]
a shared default:
  - ["cart.py", "= items", "= list(items)"]
a rule in AGENTS.md:
  - ["bank.py", "def withdraw(account, amount):\n", "from errors import Refused\n\n\ndef withdraw(account, amount):\n    if amount > account[\"balance\"]:\n        raise Refused(\"overdrawn\")\n"]
  - ["CHANGES", ".\n", ".\nNo overdrafts.\n"]
a nested rule:
  - ["units/units.csv", "3048\n", "3048\nmile,1609.344\n"]
  - ["units/table.py", "}", ", 'mile': 1609.344}"]
a cause in another file:
  - ["shop/money.py", "int(", "round("]
a rename across files:
  - ["users.py", "get_usr", "get_user"]
  - ["pages.py", "get_usr", "get_user"]
  - ["jobs/mail.py", "get_usr", "get_user"]
the last page:
  - ["paging.py", "len(items) // size", "-(-len(items) // size)"]
  - ["paging.py", "number * size : (number + 1)", "(number - 1) * size : number"]
a cache that forgets the wrong key:
  - ["cache.py", "        return self", "        if key in self.data:\n            self.put(key, self.data[key])\n        return self"]
  - ["cache.py", "        self.data[key] = value", "        self.data.pop(key, None)\n        self.data[key] = value"]
quoted fields:
  - ["table.py", "    return [line.split(\",\") for line in text.splitlines()]", "    import csv, io\n    return list(csv.reader(io.StringIO(text)))"]
overlapping intervals:
  - ["intervals.py", "in intervals", "in sorted(intervals)"]
  - ["intervals.py", "start <", "start <="]
  - ["intervals.py", "[0], end)", "[0], max(end, merged[-1][1]))"]
a new option:
  - ["count.py", "arguments =", "parser.add_argument(\"--lines\", action=\"store_true\")\narguments ="]
  - ["count.py", "text.split()", "text.splitlines() if arguments.lines else text.split()"]
  - ["README.md", "FILE.\n", "FILE, or with `--lines` of lines.\n"]
nested settings:
  - ["settings.py", "def load(overrides):\n    return {**DEFAULTS, **overrides}", "def load(overrides, base=DEFAULTS):\n    both = [key for key in overrides if isinstance(overrides[key], dict) and isinstance(base.get(key), dict)]\n    return base | overrides | {key: load(overrides[key], base[key]) for key in both}"]
a cycle of dependencies:
  - ["tasks.py", "def visit(task):\n", "def visit(task, path=()):\n        if task in path:\n            raise ValueError(task)\n"]
  - ["tasks.py", "visit(other)", "visit(other, (*path, task))"]
