// The processes in which shared Entities are awake.

import { get } from "../core/api.js";
import { number } from "../core/format.js";
import { live } from "../core/live.js";
import { empty, prose, table, toolbar, totals } from "../core/widgets.js";

export default async function hostsPage({ signal }) {
  const draw = ({ hosts, max_residents, alone }) => [
    totals({
      Hosts: number(hosts.length),
      "Awake in hosts": number(hosts.reduce((sum, { residents }) => sum + residents, 0)),
      "Awake on their own": number(alone),
      "Room in each host": number(max_residents),
    }),
    hosts.length
      ? table(
          "Hosts",
          ["Host", "Node", "Process", "Residents"],
          hosts.map(({ name, node_ip, pid, residents }) => [name, node_ip, pid, number(residents)]),
          2,
        )
      : empty("No host has residents", prose("An Entity with `runtime.isolation: shared` wakes in one.")),
  ];
  const { node } = await live(signal, () => get("api/hosts"), draw, 5);
  return [toolbar("A host is one process in which many Entities are awake."), node];
}
