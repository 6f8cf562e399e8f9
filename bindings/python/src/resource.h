/* What the program destroys, itself or by leaving a `with` block. */
#ifndef WEIR_PYTHON_RESOURCE_H
#define WEIR_PYTHON_RESOURCE_H

#include "errors.h"

namespace weir
{

class Resource
{
  public:
    explicit Resource(const char *what) : kind(what)
    {
    }
    Resource(const Resource &) = delete;
    Resource &operator=(const Resource &) = delete;
    virtual ~Resource() = default;

    /* Does nothing the second time. */
    virtual void destroy() = 0;
    /* Makes sure that no rank waits for this one, which has left its course. */
    virtual void give_up() = 0;

    void require_open() const
    {
        if (!is_open)
            fail(error_of(WEIR_ERR_STATE), "the %s has been destroyed", kind);
    }
    void require_unused() const
    {
        if (users)
            fail(error_of(WEIR_ERR_STATE), "another thread is using the %s", kind);
    }

    const char *kind;
    bool is_open = true;
    int users = 0;
};

/* While one exists, no thread can destroy the resource. */
class InUse
{
  public:
    explicit InUse(Resource &used) : resource(used)
    {
        resource.require_open();
        resource.users++;
    }
    InUse(const InUse &) = delete;
    InUse &operator=(const InUse &) = delete;
    ~InUse()
    {
        resource.users--;
    }

  private:
    Resource &resource;
};

} // namespace weir

#endif
