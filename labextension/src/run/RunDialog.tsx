import { PathExt } from '@jupyterlab/coreutils';
import type { KernelSpec } from '@jupyterlab/services';
import { UUID } from '@lumino/coreutils';
import React from 'react';

import { templateOfKernel } from '../interactive/kernelSpecs';
import { Form } from '../parts/FormDialog';
import { suggestTemplate } from '../templates';
import type { IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { Job } from '../types';
import { Draft, EMPTY_DRAFT, FileKind, requestFor } from './draft';
import { RunForm } from './RunForm';

/** What was last run from each file while this page was open. */
const lastDrafts = new Map<string, Draft>();

export interface IRunnable {
  /** A Jupyter path. */
  path: string;
  kind: FileKind;
  /** The template that a notebook was made for. */
  template?: string;
}

/** Asks how to run the file. Gives the job, or null if the user backs out. */
export function askAndSubmit(
  model: IDequeModel,
  file: IRunnable,
  specs: KernelSpec.ISpecModels | null
): Promise<Job | null> {
  const title = trans.__('Run %1 as a job', PathExt.basename(file.path));
  return new RunBody(model, file, specs).ask(title, trans.__('Run'));
}

class RunBody extends Form<Job> {
  private _draft: Draft;
  private _key = UUID.uuid4();
  private readonly _kernels: Record<string, string> = {};

  constructor(
    private readonly _model: IDequeModel,
    private readonly _file: IRunnable,
    specs: KernelSpec.ISpecModels | null
  ) {
    super();
    const { path, kind, template } = _file;
    for (const [name, spec] of Object.entries(specs?.kernelspecs ?? {})) {
      if (spec?.language === 'python' && !templateOfKernel(spec)) {
        this._kernels[name] = spec.display_name;
      }
    }
    const kernel = specs && specs.default in this._kernels ? specs.default : Object.keys(this._kernels)[0];
    this._draft = lastDrafts.get(path) ?? {
      ...EMPTY_DRAFT,
      name: kind === 'job-file' ? '' : PathExt.basename(path, PathExt.extname(path)),
      templates: template ?? '',
      kernel: kernel ?? ''
    };
    _model.changed.connect(() => this.update(), this);
  }

  protected async send(): Promise<Job> {
    const job = await this._model.api.submit(requestFor(this._file.path, this._shown), this._key);
    lastDrafts.set(this._file.path, this._draft);
    return job;
  }

  protected render(): JSX.Element {
    return (
      <RunForm
        model={this._model}
        draft={this._shown}
        request={requestFor(this._file.path, this._shown)}
        kind={this._file.kind}
        kernels={this._kernels}
        error={this.error}
        onChange={changes => {
          this._draft = { ...this._draft, ...changes };
          this._key = UUID.uuid4();
          this.update();
        }}
      />
    );
  }

  /** The draft, with a template and a queue that exist. A job file needs none. */
  private get _shown(): Draft {
    const { templates, queues } = this._model.snapshot;
    const template =
      templates.find(({ name }) => name === this._draft.templates) ??
      (this._file.kind === 'job-file' ? undefined : suggestTemplate(templates));
    const queue = queues.find(({ name }) => name === this._draft.queue);
    return { ...this._draft, queue: queue?.name ?? '', templates: template?.name ?? '' };
  }
}
