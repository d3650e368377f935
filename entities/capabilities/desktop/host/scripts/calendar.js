const app = Application("Calendar");

function daysAfter(date, days) {
  const later = new Date(date);
  later.setDate(later.getDate() + days);
  return later;
}

const actions = {
  list: ({ limit }) => first(table(app.calendars, { name: "name", writable: "writable" }), limit),

  events({ calendar, start, days, limit }) {
    const from = start ? new Date(start) : new Date();
    const during = { _and: [{ startDate: { _lessThan: daysAfter(from, days) } }, { endDate: { _greaterThan: from } }] };
    const columns = { title: "summary", start: "startDate", end: "endDate", all_day: "alldayEvent", location: "location" };
    const rows = (calendar ? [named(app.calendars, calendar, "calendar")] : app.calendars()).flatMap((each) => {
      const name = each.name();
      return table(each.events.whose(during), columns).map((row) => ({ ...row, calendar: name }));
    });
    return first(rows.sort((a, b) => a.start - b.start), limit);
  },

  create({ title, start, end, calendar, location, notes, all_day }) {
    const target = calendar ? named(app.calendars, calendar, "calendar") : app.calendars().find((each) => each.writable());
    if (!target) throw new Error("No calendar takes new events.");
    const startDate = new Date(start);
    const endDate = end ? new Date(end) : all_day ? daysAfter(startDate, 1) : new Date(startDate.getTime() + 3600000);
    if (endDate < startDate) throw new Error("The event would end before it starts.");
    const properties = { summary: title, startDate, endDate, location, description: notes, alldayEvent: all_day };
    target.events.push(app.Event(defined(properties)));
    return { created: title, calendar: target.name(), start: startDate, end: endDate };
  },
};
