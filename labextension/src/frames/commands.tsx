import type { JupyterFrontEnd } from '@jupyterlab/application';
import React from 'react';

import type { Api } from '../api';
import { openApp } from '../apps/open';
import { addAction } from '../parts/commands';
import type { Tabs } from '../parts/Tab';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { Viewer } from '../types';
import { Frame, IFrameSource } from './Frame';

export const VIEWER_NAMES: Record<Viewer, string> = { tensorboard: 'TensorBoard', mlflow: 'MLflow' };

/** The command takes a `tool`, which is a viewer or `dashboard`, and `ids`, such as `7` or `7,s12`. */
export function addFrameCommand({ commands }: JupyterFrontEnd, model: IDequeModel, tabs: Tabs): void {
  commands.addCommand(CommandIDs.openFrame, {
    label: trans.__('Open dashboard'),
    execute: async args => {
      const { tool, ids } = args as { tool: Viewer | 'dashboard'; ids: string };
      const source = tool === 'dashboard' ? dashboard(model, Number(ids)) : viewer(model.api, tool, ids);
      await tabs.show({
        name: `jp-deque-${tool}-${ids}`,
        args: { tool, ids },
        label: source.label,
        className: 'jp-deque-FrameTab',
        draw: shown => <Frame {...source} shown={shown} />
      });
    }
  });

  // A frame has this server's origin, which is only for the page of one's own job.
  addAction(commands, CommandIDs.openDashboard, trans.__('Open dashboard'), async ({ id }) => {
    const isOwn = (await model.api.job(id)).user === model.snapshot.status?.user;
    const framed = (): Promise<unknown> =>
      commands.execute(CommandIDs.openFrame, { tool: 'dashboard', ids: String(id) });
    await openApp(model, { job: id, page: 'dashboard' }, isOwn ? framed : undefined);
  });
}

function dashboard({ api, snapshot }: IDequeModel, id: number): IFrameSource {
  const url = api.dashboardUrl(id);
  return {
    label: `${snapshot.jobs.find(job => job.id === id)?.dashboard ?? trans.__('Dashboard')}: ${id}`,
    url,
    prepare: async () => {
      if (!(await api.job(id)).dashboard) {
        throw new Error(
          trans.__(
            'Job %1 has no dashboard now. It has one while its Spark context or Ray cluster is up.',
            id
          )
        );
      }
      return url;
    }
  };
}

function viewer(api: Api, tool: Viewer, ids: string): IFrameSource {
  const url = api.viewerUrl(tool, ids);
  return {
    label: `${VIEWER_NAMES[tool]}: ${ids.replaceAll(',', ', ')}`,
    url,
    prepare: async () => {
      if ((await api.startViewer(tool, ids)).elsewhere) {
        return null;
      }
      const dark = document.body.dataset.jpThemeLight === 'false';
      return url + (tool === 'mlflow' ? await mlflowView(api, ids) : tensorBoardView(dark));
    }
  };
}

function tensorBoardView(dark: boolean): string {
  // It would not follow a running job by itself. It keeps its settings here, and the user's own choice stands.
  const key = '_tb_global_settings';
  const settings = JSON.parse(localStorage.getItem(key) ?? '{}') as object;
  localStorage.setItem(
    key,
    JSON.stringify({ autoReload: true, timeSeriesSettingsPaneOpened: false, ...settings })
  );
  return `?darkMode=${dark}`;
}

/** Its first page shows no values, so this leads to the one job's run, or to the charts of several. */
async function mlflowView(api: Api, ids: string): Promise<string> {
  // Unless the user has chosen, it would start in a mode that is made for traces.
  const key = 'mlflow.workflowType_v1';
  localStorage.setItem(key, localStorage.getItem(key) ?? '"machine_learning"');
  const files = /^\d+$/.test(ids) ? await api.outputs(Number(ids)) : [];
  const run = files.map(file => /^mlruns\/(\d+)\/([0-9a-f]{32})\/metrics\//.exec(file.path)).find(Boolean);
  return run ? `#/experiments/${run[1]}/runs/${run[2]}` : '#/experiments/0/runs?compareRunsMode=CHART';
}
