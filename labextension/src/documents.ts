import { PageConfig } from '@jupyterlab/coreutils';
import type { IDocumentManager } from '@jupyterlab/docmanager';

/** As the file browser names it, if it is under Jupyter's root folder. */
export function fromRoot(path: string): string {
  const roots = ['dequeRoot', 'dequeRealRoot'].map(option => `${PageConfig.getOption(option)}/`);
  const root = roots.find(root => root !== '/' && path.startsWith(root));
  return root ? path.slice(root.length) : path;
}

/** Saves those of these files that are open and have been edited. A path is Jupyter's, or a job's. */
export async function saveEdits(documents: IDocumentManager, ...paths: unknown[]): Promise<void> {
  for (const path of paths) {
    const widget = typeof path === 'string' && path ? documents.findWidget(fromRoot(path), null) : undefined;
    const context = widget && documents.contextForWidget(widget);
    if (context?.model.dirty) {
      await context.save();
    }
  }
}
