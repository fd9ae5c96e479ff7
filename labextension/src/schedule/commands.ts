import type { CommandRegistry } from '@lumino/commands';

import { addAction } from '../parts/commands';
import { confirmByName } from '../parts/dialogs';
import { FieldsForm } from '../parts/FieldsForm';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { timingFields } from './words';

/** Each takes a schedule's `name`. A new one is made in the form of a job. */
export function addScheduleCommands(commands: CommandRegistry, { api }: IDequeModel): void {
  for (const [command, title, verb] of [
    [CommandIDs.runSchedule, trans.__('Run schedule now'), 'run'],
    [CommandIDs.pauseSchedule, trans.__('Pause schedule'), 'pause'],
    [CommandIDs.resumeSchedule, trans.__('Resume schedule'), 'resume']
  ] as const) {
    addAction(commands, command, title, ({ name }) => api.changeSchedule(name, verb));
  }
  addAction(commands, CommandIDs.retimeSchedule, trans.__('Change a schedule’s times'), async ({ name }) => {
    const form = new FieldsForm({
      fields: timingFields(),
      values: await api.show('schedules', name),
      send: changes => api.retimeSchedule(name, changes)
    });
    await form.ask(trans.__('Times of %1', name), trans.__('Save'));
  });
  addAction(commands, CommandIDs.deleteSchedule, trans.__('Delete schedule'), ({ name }) =>
    confirmByName({
      name,
      title: trans.__('Delete the schedule %1?', name),
      effect: trans.__('The jobs that it has submitted stay, and those that are active go on.'),
      destroy: () => api.delete('schedules', name)
    })
  );
}
