"""A stand-in for GitHub's GraphQL API: a small part of its schema, under its documented limits."""

import graphql
from aiohttp import web

TOKEN = "ghp_0123456789abcdefghij"
MAX_NODES = 500_000

SCHEMA = graphql.build_schema("""
    type Query { viewer: User!, repository(owner: String!, name: String!): Repository }
    type Mutation { addStar(input: AddStarInput!): AddStarPayload }
    input AddStarInput { starrableId: ID! }
    type AddStarPayload { starrable: Repository }
    type User { login: String!, bio: String, repositories(first: Int, last: Int): RepositoryConnection! }
    type RepositoryConnection { nodes: [Repository] }
    type Repository { name: String!, stargazerCount: Int!, owner: User! }
""")


class GitHub:
    def __init__(self, website, clock):
        self.url, self._clock = website.url("/graphql"), clock
        self.points, self.reset, self.stars = 5000, int(clock()) + 1800, 0
        self.secondary = None
        """The status and headers with which to report a secondary limit."""
        self.slow = False
        website.routes["/graphql"] = self._answer

    async def _answer(self, request):
        if request.method != "POST" or not request.headers.get("User-Agent"):
            return web.Response(status=403, text="Request forbidden by administrative rules.")
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or token != TOKEN:
            return web.json_response({"message": "Bad credentials"}, status=401)
        if self._clock() >= self.reset:
            self.points, self.reset = 5000, int(self._clock()) + 3600
        if self.secondary:
            status, headers = self.secondary
            message = {"message": "You have exceeded a secondary rate limit."}
            return self._reply(message if status == 403 else {"errors": [message]}, status, headers)
        if not self.points:
            return self._reply({"errors": [{"type": "RATE_LIMITED", "message": "API rate limit exceeded"}]})
        self.points -= 1
        body = await request.json()
        document, variables = graphql.parse(body["query"]), body.get("variables") or {}
        if errors := graphql.validate(SCHEMA, document):
            return self._reply({"errors": [error.formatted for error in errors]})
        try:
            if _nodes(document.definitions[0].selection_set, variables) > MAX_NODES:
                raise ValueError("This query requests more than the maximum limit of 500,000 possible nodes.")
        except ValueError as error:
            return self._reply({"errors": [{"message": str(error)}]})
        result = graphql.execute_sync(SCHEMA, document, self._root(), variable_values=variables)
        return web.Response(status=502, text="<html>") if self.slow else self._reply(result.formatted)

    def _reply(self, body, status=200, headers=None):
        limits = {"x-ratelimit-remaining": str(self.points), "x-ratelimit-reset": str(self.reset)}
        return web.json_response(body, status=status, headers=limits | (headers or {}))

    def _root(self):
        user = {"login": "octocat", "bio": f"My token is {TOKEN}"}
        repository = {"name": "hello", "owner": user, "stargazerCount": lambda _: self.stars}
        user["repositories"] = {"nodes": [repository]}

        def find(_, owner, name):
            if (owner, name) != ("octocat", "hello"):
                raise LookupError(f"Could not resolve to a Repository with the name '{owner}/{name}'.")
            return repository

        def star(_, input):
            self.stars += 1
            return {"starrable": repository}

        return {"viewer": user, "repository": find, "addStar": star}


def _nodes(selections, variables):
    total = 0
    for field in getattr(selections, "selections", ()):
        inner = _nodes(getattr(field, "selection_set", None), variables)
        if field.name.value == "repositories":
            counts = [graphql.value_from_ast_untyped(each.value, variables) for each in field.arguments or ()]
            if len(counts) != 1 or not 1 <= counts[0] <= 100:
                raise ValueError("You must provide a `first` or `last` value from 1 to 100 to paginate.")
            inner = counts[0] * (1 + inner)
        total += inner
    return total
