const app = Application("Contacts");

const actions = {
  search({ query, limit }) {
    const people = app.people.whose({ _or: [{ name: { _contains: query } }, { organization: { _contains: query } }] })();
    const items = people.slice(0, limit).map((person) => ({
      name: person.name(),
      company: person.organization(),
      emails: person.emails.value(),
      phones: person.phones.value(),
    }));
    return { total: people.length, items };
  },

  create({ name, email, phone, company }) {
    const [firstName, ...rest] = name.trim().split(/\s+/);
    const person = app.Person(defined({ firstName, lastName: rest.join(" "), organization: company }));
    app.people.push(person);
    if (email) person.emails.push(app.Email({ label: "home", value: email }));
    if (phone) person.phones.push(app.Phone({ label: "mobile", value: phone }));
    app.save();
    return { created: name };
  },
};
