import { Token } from '@lumino/coreutils';
import type { ISignal } from '@lumino/signaling';

import type { Api } from './api';
import type { Gpu, Job, Queue, Status, SweepSummary, Template } from './types';

export const CommandIDs = {
  cancelJob: 'deque:cancel-job',
  cancelSweep: 'deque:cancel-sweep',
  cloneTemplate: 'deque:clone-template',
  deleteTemplate: 'deque:delete-template',
  editTemplate: 'deque:edit-template',
  exportTemplate: 'deque:export-template',
  extendJob: 'deque:extend-job',
  holdJob: 'deque:hold-job',
  launchLab: 'deque:launch-lab',
  moveJob: 'deque:move-job',
  newNotebook: 'deque:new-notebook',
  newTemplate: 'deque:new-template',
  openJob: 'deque:open-job',
  openLab: 'deque:open-lab',
  openOutput: 'deque:open-output',
  openSweep: 'deque:open-sweep',
  releaseJob: 'deque:release-job',
  rerunJob: 'deque:rerun-job',
  run: 'deque:run',
  runSample: 'deque:run-sample',
  runSelected: 'deque:run-selected',
  runTemplate: 'deque:run-template',
  showPanel: 'deque:show-panel'
} as const;

/** `stopped`: Jupyter answers but the controller doesn't. `disconnected`: Jupyter doesn't. */
export type Connection = 'loading' | 'connected' | 'stopped' | 'disconnected' | 'extension-off';

/** Replaced as a whole on each change. While there is no connection, it holds what was last known. */
export interface ISnapshot {
  readonly connection: Connection;
  /** Why there is no connection, where the server said. */
  readonly problem: string;
  readonly status: Status | null;
  readonly jobs: readonly Job[];
  /** Empty while none of `jobs` belongs to a sweep. */
  readonly sweeps: readonly SweepSummary[];
  readonly templates: readonly Template[];
  readonly queues: readonly Queue[];
  readonly gpus: readonly Gpu[];
}

export interface IDequeModel {
  readonly api: Api;
  readonly snapshot: ISnapshot;
  readonly changed: ISignal<IDequeModel, void>;
  /** Emitted once for each job that ends, or that has ended since this browser's last visit. */
  readonly jobEnded: ISignal<IDequeModel, Job>;
  /**
   * Call when the user acts: unlike a reconnect in the background, it may start the controller.
   * Resolves when the attempt has succeeded or failed.
   */
  connect(): Promise<void>;
}

export const IDequeModel = new Token<IDequeModel>('jupyter-deque:IDequeModel', 'Live jobs, queues and GPUs.');
