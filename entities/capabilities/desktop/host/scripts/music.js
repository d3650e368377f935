const app = Application("Music");

function nowPlaying() {
  const state = app.running() ? app.playerState() : "stopped";
  if (state === "stopped") return { state };
  const track = app.currentTrack;
  return { state, title: track.name(), artist: track.artist(), album: track.album() };
}

const control = (command) => () => {
  app[command]();
  return { done: true };
};

const actions = {
  now_playing: nowPlaying,
  play: control("play"),
  pause: control("pause"),
  stop: control("stop"),
  next: control("nextTrack"),
  previous: control("previousTrack"),
};
