const app = Application("Mail");

const addresses = (text = "") => text.split(/[,;]/).map((address) => address.trim()).filter(Boolean);

const actions = {
  unread: () => ({ unread: app.inbox.unreadCount() }),

  // The inbox joins those of all accounts, one after the other, so its first messages aren't the newest.
  inbox({ limit }) {
    const messages = app.inbox.messages;
    const dates = messages.dateReceived().map((received, index) => ({ received, index }));
    const items = dates.sort((a, b) => b.received - a.received).slice(0, limit).map(({ received, index }) => ({
      received,
      from: messages[index].sender(),
      subject: messages[index].subject(),
      read: messages[index].readStatus(),
    }));
    return { total: dates.length, items };
  },

  send({ to, cc, subject, body, attachment }) {
    if (!addresses(to).length) throw new Error("`to` holds no address.");
    const message = app.OutgoingMessage({ subject, content: body, visible: false });
    app.outgoingMessages.push(message);
    for (const address of addresses(to)) message.toRecipients.push(app.ToRecipient({ address }));
    for (const address of addresses(cc)) message.ccRecipients.push(app.CcRecipient({ address }));
    if (attachment) {
      message.content.attachments.push(app.Attachment({ fileName: Path(attachment) }));
      delay(2); // Mail reads the file in the background, and would send without it
    }
    if (!message.send()) throw new Error("Mail did not accept the message.");
    return { sent_to: [...addresses(to), ...addresses(cc)] };
  },
};
