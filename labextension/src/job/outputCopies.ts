/** A job's output is opened as a copy in the workspace. This keeps an open copy up to date, and the user's edits safe. */
import type { JupyterFrontEnd } from '@jupyterlab/application';
import { Notification } from '@jupyterlab/apputils';
import { PathExt, signalToPromise } from '@jupyterlab/coreutils';
import type { IDocumentManager, IDocumentWidgetOpener } from '@jupyterlab/docmanager';
import type { DocumentRegistry } from '@jupyterlab/docregistry';

import { isNotFound } from '../api';
import { addAction } from '../parts/commands';
import { CommandIDs, IDequeModel } from '../tokens';
import { trans } from '../translation';
import { isActive } from '../types';

type Context = DocumentRegistry.Context;

const COPY = /^deque-outputs\/(\d+)[-/]/;
const GO_TO_PATH = 'filebrowser:go-to-path';
const NOTICE_MS = 8000;

export function addOutputCommands(
  { commands, docRegistry, serviceManager: { contents }, shell }: JupyterFrontEnd,
  model: IDequeModel,
  documents: IDocumentManager,
  opener: IDocumentWidgetOpener
): void {
  const { api } = model;
  const openCopies = new Set<Context>();
  /** A new version must not go where one of these would be saved. */
  const edited = (): string[] => [...openCopies].filter(copy => copy.model.dirty).map(copy => copy.path);

  // It is opened to be read, so it needs no kernel.
  const open = (path: string): Promise<unknown> =>
    commands.execute('docmanager:open', { path, kernelPreference: { shouldStart: false } });

  /** Going there unasked would hide the panel, and change the folder in which new files are made. */
  function announce(path: string, news: string): void {
    const show = {
      label: trans.__('Show in folder'),
      callback: () => void commands.execute(GO_TO_PATH, { path })
    };
    // In Notebook 7, only the home page has a file browser.
    Notification.info(news, { autoClose: NOTICE_MS, actions: commands.hasCommand(GO_TO_PATH) ? [show] : [] });
  }

  async function reload(copy: Context): Promise<void> {
    const onDisk = await contents.get(copy.path, { content: false });
    if (!copy.model.dirty && onDisk.last_modified !== copy.contentsModel?.last_modified) {
      await copy.revert();
      markUnedited(copy);
    }
  }

  async function bringUpToDate(copy: Context, id: number): Promise<void> {
    const path = await api.renewCopy(id, copy.path, edited());
    if (path === copy.path) {
      return reload(copy);
    }
    const message = trans.__('Job %1 has a newer version of the copy that you edited.', id);
    const action = { label: trans.__('Open %1', PathExt.basename(path)), callback: () => void open(path) };
    Notification.info(message, { autoClose: false, actions: [action] });
  }

  /** Brings it up to date once its job has ended, which may have been while the page was closed. */
  async function follow(copy: Context): Promise<void> {
    const id = Number(COPY.exec(copy.path)?.[1]);
    if (!id || openCopies.has(copy)) {
      return;
    }
    openCopies.add(copy);
    copy.disposed.connect(() => openCopies.delete(copy));
    if (!copy.isReady) {
      await copy.ready;
      markUnedited(copy);
    }
    while (!copy.isDisposed) {
      const change = signalToPromise(model.changed);
      if (await hasEnded(model, id)) {
        // The job may have been deleted, and then the copy is all that is left.
        return bringUpToDate(copy, id).catch(() => undefined);
      }
      await change;
    }
  }

  opener.opened.connect((_, widget) => void follow(widget.context));
  for (const widget of shell.widgets('main')) {
    const context = documents.contextForWidget(widget);
    if (context) {
      void follow(context);
    }
  }

  addAction(commands, CommandIDs.copyOutput, trans.__('Copy output'), async ({ id, path: output }) => {
    const { path } = await api.copyOutput(id, output, edited());
    announce(path, trans.__('Copied to %1', path));
  });

  addAction(commands, CommandIDs.openOutput, trans.__('Open output'), async ({ id, path: output }) => {
    const { path, is_text } = await api.copyOutput(id, output, edited());
    // Pictures and the like have a viewer that takes bytes. Anything else would go to the text editor.
    if (!is_text && docRegistry.defaultWidgetFactory(path).modelName !== 'base64') {
      return announce(
        path,
        trans.__('%1 is not text, so it can’t be shown. Copied to %2', PathExt.basename(path), path)
      );
    }
    await Promise.all([...openCopies].filter(copy => copy.path === path && copy.isReady).map(reload));
    return open(path);
  });
}

/** The model's list may lack a job that is active: a new one, or one far back in the queue. */
async function hasEnded({ api, snapshot: { connection, jobs } }: IDequeModel, id: number): Promise<boolean> {
  if (connection !== 'connected' || jobs.some(job => job.id === id && isActive(job))) {
    return false;
  }
  return api.job(id).then(job => !isActive(job), isNotFound);
}

/** JupyterLab adds `language_info` to a notebook that lacks it as it loads one, and counts that as an edit. */
function markUnedited(copy: Context): void {
  copy.model.dirty = false;
}
