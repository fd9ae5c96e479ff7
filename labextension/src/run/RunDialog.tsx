import { PathExt } from '@jupyterlab/coreutils';
import type { KernelSpec } from '@jupyterlab/services';
import { UUID } from '@lumino/coreutils';
import React, { useReducer } from 'react';

import { ApiError, ISubmission, mistake } from '../api';
import { templateOfKernel } from '../interactive/kernelSpecs';
import { checkedName } from '../names';
import { GoToMistake } from '../parts/FieldsForm';
import { Form } from '../parts/FormDialog';
import { firstTiming, Timing } from '../schedule/timing';
import { suggestTemplate } from '../templates';
import type { IDequeModel } from '../tokens';
import { trans } from '../translation';
import type { Flow, Job, Schedule, Service, Template } from '../types';
import { changesBetween, editsBetween } from './changes';
import { commandLine } from './commandLine';
import {
  Draft,
  draftOf,
  draftOfSchedule,
  draftOfService,
  EMPTY_DRAFT,
  Entries,
  entriesOf,
  kindOf,
  kindOfDraft,
  nameOfService,
  requestFor
} from './draft';
import { recall, remember } from './memory';
import { STAND_INS } from './mistakes';
import { Reuse } from './Reuse';
import { RunForm } from './RunForm';

export interface IStart {
  /** A Jupyter path. */
  file?: string;
  /** The template that a notebook was made for. */
  template?: string;
  /** Other files to suggest. */
  files?: string[];
  /** The job to run again. */
  again?: Job;
  /** The form of the schedule or the service to replace. */
  old?: Draft;
  isService?: boolean;
  kernels?: KernelSpec.ISpecModels | null;
  /** Saves those of these files that have been edited. */
  save?: (...files: string[]) => Promise<void>;
}

/** Asks what to run, and how. Gives the job, or null if the user backs out. */
export function askAndSubmit(model: IDequeModel, start: IStart): Promise<Job | Flow | null> {
  const { file, again } = start;
  const title = again
    ? trans.__('Edit and rerun job %1', again.id)
    : file
      ? trans.__('Run %1 as a job', PathExt.basename(file))
      : trans.__('New job');
  const address: Address = draft => ({
    route: again ? `jobs/${again.id}/rerun` : 'jobs',
    request: requestFor(entriesFor(draft, again))
  });
  return new RunBody<Job | Flow>(model, start, address).ask(title, trans.__('Run'));
}

/** The same form, with the times at which it is to run. A schedule to replace keeps what is not edited. */
export function askAndSchedule(model: IDequeModel, start: IStart, old?: Schedule): Promise<Schedule | null> {
  const timing = firstTiming(old);
  const title = old ? trans.__('What %1 is to run from now on', old.name) : trans.__('New schedule');
  const address: Address = draft => {
    const query = { ...timing, replace: String(timing.name === old?.name) };
    if (!old) {
      return { route: 'schedules', query, request: requestFor(entriesOf(draft)) };
    }
    const { edits, unset } = editsBetween(entriesOf(draftOfSchedule(old)), entriesOf(draft));
    return {
      route: 'schedules',
      query: { ...query, like: old.name, unset: unset.join() },
      request: requestFor(edits)
    };
  };
  // It keeps its Python, so there is no kernel to choose.
  const from = old ? { ...start, old: draftOfSchedule(old), kernels: null } : start;
  return new RunBody<Schedule>(model, from, address, timing).ask(title, trans.__('Save'));
}

/** The same form, with what a service asks besides. An update keeps what is not edited, and takes the code as it is now. */
export function askAndPublish(model: IDequeModel, start: IStart, old?: Service): Promise<Service | null> {
  if (old) {
    const before = draftOfService(old);
    const update: Address = draft => {
      const { edits, unset } = editsBetween(entriesOf(before), entriesOf(draft));
      const query = { name: old.name, like: 'true', unset: unset.join() };
      return { route: 'services', query, request: requestFor(edits) };
    };
    const body = new RunBody<Service>(model, { ...start, old: before, kernels: null }, update);
    return body.ask(trans.__('Update %1 with its code as it is now', old.name), trans.__('Update'));
  }
  const publish: Address = draft => ({
    route: 'services',
    query: { name: nameOfService(draft), replace: 'false' },
    request: requestFor(entriesOf({ ...draft, name: '' }))
  });
  const title = start.file
    ? trans.__('Publish %1 as a service', PathExt.basename(start.file))
    : trans.__('Publish a service');
  return new RunBody<Service>(model, { ...start, isService: true }, publish).ask(title, trans.__('Publish'));
}

type Address = (draft: Draft) => ISubmission;

const entriesFor = (draft: Draft, again?: Job): Entries =>
  again ? changesBetween(entriesOf(draftOf(again)), entriesOf(draft)) : entriesOf(draft);

/** Typing must be drawn at once, or the caret jumps, and a widget's own update comes a frame later. */
function Redrawn({ draw }: { draw: (redraw: () => void) => JSX.Element }): JSX.Element {
  const [, redraw] = useReducer((count: number) => count + 1, 0);
  return draw(redraw);
}

class RunBody<T> extends Form<T> {
  private _draft: Draft;
  private _key = UUID.uuid4();
  /** What the user has set in this form. It outranks what is recalled for a file that is chosen later. */
  private _edits: Partial<Draft> = {};
  /** The fields that were edited since the last try. */
  private _edited: string[] = [];
  private readonly _kernels: Record<string, string> = {};

  constructor(
    private readonly _model: IDequeModel,
    private readonly _start: IStart,
    private readonly _address: Address,
    /** Of a schedule. The form changes it in place. */
    private readonly _timing?: Timing
  ) {
    super();
    for (const [name, spec] of Object.entries(_start.kernels?.kernelspecs ?? {})) {
      if (spec?.language === 'python' && !templateOfKernel(spec)) {
        this._kernels[name] = spec.display_name;
      }
    }
    this._draft = this._drafted();
  }

  protected async send(): Promise<T> {
    const { again, old, save } = this._start;
    const draft = this._draft;
    this._edited = [];
    if (draft.from !== 'git') {
      await save?.(draft.from ? '' : draft.file.trim(), draft['environment.requirements'].trim());
    }
    this._check();
    const answer = await this._model.api.send<T>(this._address(draft), this._key);
    if (!again && !old && !draft.as && draft.from !== 'command') {
      remember(draft);
    }
    return answer;
  }

  protected render(): JSX.Element {
    return <Redrawn draw={redraw => this._draw(redraw)} />;
  }

  private _draw(redraw: () => void): JSX.Element {
    const { again, old, files = [] } = this._start;
    const [model, timing] = [this._model, this._timing];
    const isForNow = !timing && !old;
    const change = (changes: Partial<Draft>): void => {
      this._edits = { ...this._edits, ...changes };
      this._key = UUID.uuid4();
      this._edited = [...new Set([...this._edited, ...Object.keys(changes)])];
      this._draft = this._drafted();
      redraw();
    };
    return (
      <RunForm
        {...{ model, files }}
        draft={this._draft}
        isRerun={Boolean(again ?? old)}
        kernels={this._kernels}
        error={this.error}
        timing={timing}
        onTiming={(path, text) => {
          Object.assign(timing!, { [path]: text });
          this._edited = [...this._edited, path];
          redraw();
        }}
        question={this._question()}
        isBlank={Boolean(this._lack())}
        edited={this._edited}
        onChange={change}
      >
        {isForNow && (
          <Reuse
            line={this._line()}
            save={again || this._draft.as ? undefined : name => this._saveAs(name)}
          />
        )}
        {this.error && <GoToMistake form={this.node} error={this.error} />}
      </RunForm>
    );
  }

  private _drafted(): Draft {
    const { again, old, isService, template, kernels } = this._start;
    if (old) {
      return { ...old, ...this._edits };
    }
    if (again) {
      return { ...draftOf(again), ...this._edits };
    }
    const { templates, queues } = this._model.snapshot;
    const file = this._edits.file ?? this._start.file ?? '';
    const last = isService ? undefined : recall(file);
    // What was used before may be gone.
    const known = (last?.templates ?? template ?? '')
      .split(',')
      .filter(name => templates.some(other => other.name === name));
    const suggested =
      kindOf(file) === 'job-file' || last?.templates === '' ? '' : suggestTemplate(templates)?.name;
    const kernel = [last?.kernel, kernels?.default, Object.keys(this._kernels)[0]].find(
      name => name && name in this._kernels
    );
    return {
      ...(last ?? EMPTY_DRAFT),
      as: isService ? 'service' : '',
      file,
      templates: known.join() || (suggested ?? ''),
      queue: queues.find(({ name }) => name === last?.queue)?.name ?? '',
      kernel: kernel ?? '',
      ...this._edits
    };
  }

  private _line(): string {
    const entries = entriesFor(this._draft, this._start.again);
    if (!this._draft.as) {
      return commandLine(entries, this._start.again?.id);
    }
    delete entries.name;
    return commandLine(entries, undefined, nameOfService(this._draft));
  }

  /** What to preview. What has yet to be typed is left out, so that it is no mistake before Run. */
  private _question(): ISubmission | undefined {
    const { again, old } = this._start;
    const isBlank = Boolean(this._lack());
    if (isBlank && (again || old)) {
      return undefined;
    }
    const asked = this._address(isBlank ? { ...this._draft, from: '', file: '' } : this._draft);
    const { query } = asked;
    return query && !query.name ? { ...asked, query: { ...query, ...STAND_INS.name } } : asked;
  }

  /** Unset once the form says what to run. */
  private _lack(): ApiError | undefined {
    const draft = this._draft;
    if (draft.from === 'git' && !draft['source.git'].trim()) {
      return mistake('source.git', trans.__('Give the repository’s URL.'));
    }
    if (draft.from === 'command' && !draft.command.trim()) {
      return mistake('command', trans.__('Give a command to run.'));
    }
    const { again, old } = this._start;
    const isOldFile = draft.file.trim() === (old ?? again?.spec)?.file;
    if (draft.from !== 'command' && !kindOfDraft(draft) && !isOldFile) {
      return mistake('file', trans.__('Give the path of a .py, .sh, .ipynb, .R, .jar or .yaml file.'));
    }
  }

  private _check(): void {
    const lacks = { ...this._lack()?.fields };
    if (this._timing?.name.trim() === '') {
      lacks.name = trans.__('Give the schedule a name, such as nightly.');
    }
    // A file that has yet to be given will name the service.
    if (this._draft.as && !nameOfService(this._draft) && !lacks.file) {
      lacks.name = trans.__('Give the service a name, such as demo.');
    }
    if (Object.keys(lacks).length) {
      throw new ApiError(Object.values(lacks).join(' '), 'invalid', lacks);
    }
  }

  private async _saveAs(name: string): Promise<Template> {
    checkedName(name);
    this._check();
    return this._model.api.saveJob(name, requestFor(entriesOf(this._draft)));
  }
}
