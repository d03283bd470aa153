import type { CallInput } from '@slotwise/protocol';
import { useMutation } from '@tanstack/react-query';
import { useNavigate } from '@tanstack/react-router';
import type { ReactNode } from 'react';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { useIsAdmin } from '../api/session.ts';
import { type DraftValues, useDraft } from '../ui/draft.tsx';
import { Button } from '../ui/form.tsx';
import { Action } from '../ui/states.tsx';

export type Change = CallInput<'createPlan'>['body'];

/** The draft that each plan was previewed from. It is kept until the plan starts. */
const draftsOfPlans = new Map<string | undefined, DraftValues | undefined>();

export const discardDraftOf = (planId: string) => draftsOfPlans.get(planId)?.clear();

/** Plans a change and opens its preview. Every change in the console goes this way, so none starts unseen. */
export function usePreview() {
  const { name } = useCluster();
  const navigate = useNavigate();
  const draft = useDraft();
  return useMutation({
    mutationFn: (body: Change) => api.createPlan({ name, body }),
    onSuccess: (plan, body) => {
      draftsOfPlans.set(plan.id, draftsOfPlans.get(body?.recheck ?? body?.replan) ?? draft);
      cache.setQueryData(queries.plan(name, plan.id).queryKey, plan);
      return navigate({ to: '/clusters/$name/plans/$id', params: { name, id: plan.id } });
    },
  });
}

/** A button that opens the preview of a given change. Viewers do not see it. */
export function PreviewButton(props: { change: Change; className?: string; children: ReactNode }) {
  const preview = usePreview();
  if (!useIsAdmin()) return null;
  return (
    <Action error={preview.error}>
      <Button className={props.className} inactive={preview.isPending} onClick={() => preview.mutate(props.change)}>
        {props.children}
      </Button>
    </Action>
  );
}
