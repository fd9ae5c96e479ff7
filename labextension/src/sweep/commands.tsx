import type { JupyterFrontEnd } from '@jupyterlab/application';
import React from 'react';

import { addAction } from '../parts/commands';
import { confirmCancel } from '../parts/dialogs';
import type { Tabs } from '../parts/Tab';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { SweepView } from './SweepView';

/** The commands that act on a sweep. Each takes its `id`. */
export function addSweepCommands({ commands }: JupyterFrontEnd, model: IDequeModel, tabs: Tabs): void {
  addAction(commands, CommandIDs.openSweep, trans.__('Open sweep'), async ({ id }) => {
    await tabs.show({
      name: String(id),
      args: { id },
      label: trans.__('Sweep s%1', id),
      draw: (shown, onName) => <SweepView {...{ model, commands, id, shown, onName }} />
    });
    void model.connect();
  });

  addAction(commands, CommandIDs.cancelSweep, trans.__('Cancel sweep'), async ({ id }) => {
    const effect = trans.__(
      'All its jobs that wait or run are stopped now. Their logs and outputs are kept.'
    );
    if (await confirmCancel(trans.__('Cancel sweep s%1?', id), effect, trans.__('Cancel sweep'))) {
      await model.api.cancelSweep(id);
    }
  });
}
