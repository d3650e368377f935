const app = Application("Reminders");

const actions = {
  lists: ({ limit }) => first(app.lists.name(), limit),

  list({ list_name, show_completed, limit }) {
    const all = (list_name ? named(app.lists, list_name, "list") : app).reminders;
    const columns = { title: "name", due: "dueDate", completed: "completed", priority: "priority", notes: "body" };
    return first(table(show_completed ? all : all.whose({ completed: false }), columns), limit);
  },

  create({ title, list_name, due_date, notes, priority }) {
    const list = list_name ? named(app.lists, list_name, "list") : app.defaultList();
    list.reminders.push(app.Reminder(defined({ name: title, body: notes, priority, dueDate: due_date && new Date(due_date) })));
    return { created: title, list: list.name() };
  },
};
