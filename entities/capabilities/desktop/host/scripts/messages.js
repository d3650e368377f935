const app = Application("Messages");

function isIMessage(account) {
  try {
    return account.enabled() && account.serviceType() === "iMessage";
  } catch {
    return false; // a kind of account that Messages' dictionary has no word for
  }
}

const actions = {
  recent({ limit }) {
    const chats = app.chats();
    const items = chats.slice(0, limit).map((chat) => ({ name: chat.name(), with: chat.participants.handle() }));
    return { total: chats.length, items };
  },

  send({ to, text }) {
    const account = app.accounts().find(isIMessage);
    if (!account) throw new Error("Messages is not signed in to iMessage.");
    app.send(text, { to: account.participants.byName(to) });
    return { sent_to: to };
  },
};
