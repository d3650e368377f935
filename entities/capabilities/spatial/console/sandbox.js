// The script of the frame in which programs run. The frame has an origin of its own and may load nothing.
// Each program gets a worker, which has no page and can be ended even while it spins.

function runProgram() {
  self.onmessage = ({ data: { source, params, state }, ports }) => {
    const [port] = ports;
    let entities, commands, program;
    const order =
      (name) =>
      (...given) => {
        commands.push([name, ...given]);
      };
    const world = {
      ...Object.fromEntries(["patch", "impulse", "motor", "emit"].map((name) => [name, order(name)])),
      get(id) {
        if (!Object.hasOwn(entities, id)) throw new Error(`${id} is not among this program's entityIds.`);
        return entities[id];
      },
    };
    const ending = `
      return {
        tick: typeof tick === "function" && tick,
        onEvent: typeof onEvent === "function" && onEvent,
        saved: () => state,
      };`;
    const fail = (error) => port.postMessage(JSON.stringify({ error: String(error).slice(0, 400) }));
    addEventListener("unhandledrejection", ({ reason }) => fail(reason));
    addEventListener("error", (event) => {
      event.preventDefault();
      fail(event.message);
    });
    commands = [];
    port.onmessage = ({ data }) => {
      entities = data.entities;
      try {
        program ??= new Function("world", "params", "state", `${source}\n;${ending}`)(world, params, state);
        if (!program?.tick && !program?.onEvent) throw new Error("It defines neither tick nor onEvent.");
        if (program.onEvent) for (const event of data.events) program.onEvent(event);
        if (program.tick) program.tick(data.dt, data.time);
        port.postMessage(JSON.stringify({ commands: commands.splice(0), state: program.saved?.() ?? state }));
      } catch (error) {
        fail(error);
      }
    };
    port.postMessage(JSON.stringify({ ready: true }));
  };
  delete self.Worker; // one thread for each program
}

const address = URL.createObjectURL(new Blob([`(${runProgram})()`], { type: "text/javascript" }));
const workers = new Map();

self.onmessage = ({ source, data: { key, program }, ports }) => {
  if (source !== parent) return;
  workers.get(key)?.terminate();
  workers.delete(key);
  if (program) workers.set(key, new Worker(address)).get(key).postMessage(program, ports);
};
