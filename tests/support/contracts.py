"""A contract for import-linter, which holds each capability to the `requires` of its manifest."""

from importlinter import Contract, ContractCheck, output

from entities.base.manifests import built_in


class Requires(Contract):
    def check(self, graph, verbose):
        undeclared = [
            f"{each.name} imports {other.name}"
            for each in built_in()
            for other in built_in()
            if other.name not in (each.name, *each.requires)
            and graph.direct_import_exists(importer=each.package, imported=other.package, as_packages=True)
        ]
        return ContractCheck(kept=not undeclared, metadata={"undeclared": undeclared})

    def render_broken_contract(self, check):
        for line in check.metadata["undeclared"]:
            output.print_error(f"{line}, which its manifest.toml does not require")
