/** The API's messages under short names. `make types` generates them from its OpenAPI description. */
import type { components } from './generated/api';

type Schemas = components['schemas'];

export type DequeEvent = Schemas['Event'];
export type Gpu = Schemas['GpuUse'];
export type Job = Schemas['Job'];
export type OutputFile = Schemas['OutputFile'];
export type Problem = Schemas['Problem'];
export type Queue = Schemas['QueueUse'];
export type Status = Schemas['Status'];
export type Template = Schemas['TemplateUse'];
export type State = Job['state'];

/** A file to run. The server extension splits `args` and reads `parameters` as the CLI does. */
export interface IRunRequest {
  file: string;
  name?: string;
  templates?: string[];
  time_limit?: string;
  kernel?: string;
  args?: string;
  parameters?: string[];
}

export const isActive = (job: Job): boolean =>
  ['pending', 'starting', 'running', 'stopping'].includes(job.state);
